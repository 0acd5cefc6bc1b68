/* The kernel and the clock without libc, which may be probed, and in ways that let a handler stay light. */
#pragma once

#include <stdint.h>

#define ARCH_FLOATS_TAKE_ARGUMENT_SLOTS 0

static inline long svc_discarding_vectors(long number, long a, long b, long c, long d, long e, long f)
{
	register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e, x5 __asm__("x5") = f, x8 __asm__("x8") = number;

	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
	return x0;
}

/* Returns a negative errno on failure. */
static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef KEEP_VECTORS
	register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e, x5 __asm__("x5") = f, x8 __asm__("x8") = number;

	/* The kernel discards SVE state, and here that may still be the program's. */
	__asm__ volatile("adrp x9,scalable_features\n\tldr x9,[x9,#:lo12:scalable_features]\n\tbl svc_keeping_vectors"
			 : "+r"(x0)
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
			 : "x6", "x9", "x30", "cc", "memory");
	return x0;
#else
	return svc_discarding_vectors(number, a, b, c, d, e, f);
#endif
}

/* Cuts the vectors to 128 bits, as a system call or any plain function may. Then arch_syscall() has none to save. */
void arch_narrow_vectors(void) __attribute__((visibility("hidden")));

#define ARCH_CLOCK_SOURCE "arch_sys_counter" /* what Linux calls that counter */

/* A counter that runs at a constant rate, in step on all cores. Without the barrier it may be read early. */
static inline uint64_t arch_ticks(void)
{
	uint64_t ticks;

	__asm__ volatile("isb\n\tmrs %0,cntvct_el0" : "=r"(ticks));
	return ticks;
}

/* From the thread pointer: to where glibc keeps the thread's blocks of data, and to a block with a fixed place. */
#define ARCH_TLS_BLOCKS 0
#define ARCH_STATIC_TLS(place) (place)

/* Sets a word to a variable's distance from the thread pointer. */
#define ARCH_TLS_RELOCATION R_AARCH64_TLS_TPREL

/* What the offsets of thread-local data count from. */
static inline uintptr_t arch_thread_pointer(void)
{
	return (uintptr_t)__builtin_thread_pointer();
}

/* For arch/caught_load.h. Each load extends with zeros, from the address %2 into %0. */
#define ARCH_LOAD_1 "ldrb %w0,[%2]"
#define ARCH_LOAD_2 "ldrh %w0,[%2]"
#define ARCH_LOAD_4 "ldr %w0,[%2]"
#define ARCH_LOAD_8 "ldr %0,[%2]"
#define ARCH_NOTE_LOADED "mov %1,#1"
