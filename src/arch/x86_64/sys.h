/* The kernel and the clock without libc, which may be probed, and without a call, so that a handler stays light. */
#pragma once

#include <stdint.h>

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

/* A counter that runs at a constant rate, in step on all cores. */
static inline uint64_t arch_ticks(void)
{
	return __builtin_ia32_rdtsc();
}
