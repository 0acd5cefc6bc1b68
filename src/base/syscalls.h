/* System calls that are made directly, because libc may be probed and a hit may call nothing. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "sys.h"

#ifdef AGENT
/* Fails with -EPERM, and is not made, if the program's seccomp filters would not let it pass. */
long system_call(long number, long a, long b, long c, long d, long e, long f);
#else
#define system_call arch_syscall
#endif

static inline bool system_call_failed(long result)
{
	return result < 0 && result > -4096;
}

static inline pid_t current_pid(void)
{
	return (pid_t)system_call(SYS_getpid, 0, 0, 0, 0, 0, 0);
}

static inline pid_t current_tid(void)
{
	return (pid_t)system_call(SYS_gettid, 0, 0, 0, 0, 0, 0);
}

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* The kernel kills a thread that raises one of these while it is blocked. The last two are libc's own. */
#define SYNCHRONOUS_SIGNALS                                                                                         \
	(SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGSYS) | LIBC_SIGNALS)
#define LIBC_SIGNALS (SIGNAL_BIT(32) | SIGNAL_BIT(33))

static inline void set_signal_mask(int how, const uint64_t *mask, uint64_t *before)
{
	system_call(SYS_rt_sigprocmask, how, (long)mask, (long)before, sizeof *mask, 0, 0);
}

#define PAGE_MIN 4096 /* no ISA has smaller pages */

/* Whether the 8 bytes there can be read. The kernel reads a new signal mask before it rejects the operation. */
static inline bool is_readable(uintptr_t address)
{
	return address >= PAGE_MIN && system_call(SYS_rt_sigprocmask, -1, (long)address, 0, 8, 0, 0) == -EINVAL;
}
