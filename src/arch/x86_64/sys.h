/* The kernel and the clock without libc, which may be probed, and without a call, so that a handler stays light. */
#pragma once

#include <stdint.h>

#define ARCH_FLOATS_TAKE_ARGUMENT_SLOTS 0

/* Returns a negative errno on failure. */
static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/* The kernel keeps the vector registers, so arch_syscall() never has any to save. */
static inline void arch_narrow_vectors(void)
{
}

#define ARCH_CLOCK_SOURCE "tsc" /* what Linux calls that counter */

/* A counter that runs at a constant rate, in step on all cores. */
static inline uint64_t arch_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

/* From the thread pointer: to where glibc keeps the thread's blocks of data, and to a block with a fixed place. */
#define ARCH_TLS_BLOCKS 8
#define ARCH_STATIC_TLS(place) (-(place))

/* Sets a word to a variable's distance from the thread pointer. */
#define ARCH_TLS_RELOCATION R_X86_64_TPOFF64

/* What the offsets of thread-local data count from. */
static inline uintptr_t arch_thread_pointer(void)
{
	uintptr_t pointer;

	__asm__("mov %%fs:0,%0" : "=r"(pointer));
	return pointer;
}

/* For arch/caught_load.h. Each load extends with zeros, from the address %2 into %0. */
#define ARCH_LOAD_1 "movzbl (%2),%k0"
#define ARCH_LOAD_2 "movzwl (%2),%k0"
#define ARCH_LOAD_4 "movl (%2),%k0"
#define ARCH_LOAD_8 "movq (%2),%0"
#define ARCH_NOTE_LOADED "movl $1,%k1"
