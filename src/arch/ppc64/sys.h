/* The kernel and the clock without libc, which may be probed, and without a call, so that a handler stays light. */
#pragma once

#include <stdint.h>

/* A floating-point argument uses up an integer register too. */
#define ARCH_FLOATS_TAKE_ARGUMENT_SLOTS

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

/* A counter that runs at a constant rate, in step on all cores. */
static inline uint64_t arch_ticks(void)
{
	return __builtin_ppc_get_timebase();
}
