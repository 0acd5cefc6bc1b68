/* The kernel and the clock without libc, which may be probed, and without a call, so that a handler stays light. */
#pragma once

#include <stdint.h>

/* A floating-point argument uses up an integer register too. */
#define ARCH_FLOATS_TAKE_ARGUMENT_SLOTS 1

/* Returns a negative errno on failure. */
static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r0 __asm__("r0") = number, r3 __asm__("r3") = a, r4 __asm__("r4") = b, r5 __asm__("r5") = c;
	register long r6 __asm__("r6") = d, r7 __asm__("r7") = e, r8 __asm__("r8") = f;

	__asm__ volatile("sc\n\tbns+ 1f\n\tneg %1,%1\n1:"
			 : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
			 :
			 : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
	return r3;
}

/* The kernel keeps the vector registers, so arch_syscall() never has any to save. */
static inline void arch_narrow_vectors(void)
{
}

#define ARCH_CLOCK_SOURCE "timebase" /* what Linux calls that counter */

/* A counter that runs at a constant rate, in step on all cores. */
static inline uint64_t arch_ticks(void)
{
	return __builtin_ppc_get_timebase();
}

/* From the thread pointer: to where glibc keeps the thread's blocks of data, and to a block with a fixed place. */
#define ARCH_TLS_BLOCKS (-0x7008)
#define ARCH_STATIC_TLS(place) ((place)-0x7000)

/* Sets a word to a variable's distance from the thread pointer. */
#define ARCH_TLS_RELOCATION R_PPC64_TPREL64

/* What the offsets of thread-local data count from. */
static inline uintptr_t arch_thread_pointer(void)
{
	uintptr_t pointer;

	__asm__("mr %0,13" : "=r"(pointer));
	return pointer;
}

/* For arch/caught_load.h. Each load extends with zeros, from the address %2 into %0. */
#define ARCH_LOAD_1 "lbzx %0,0,%2"
#define ARCH_LOAD_2 "lhzx %0,0,%2"
#define ARCH_LOAD_4 "lwzx %0,0,%2"
#define ARCH_LOAD_8 "ldx %0,0,%2"
#define ARCH_NOTE_LOADED "li %1,1"
