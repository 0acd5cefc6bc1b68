/* The caller's ids, straight from the kernel: libc may be probed, and a hit may call nothing. */
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>

#include "sys.h"

static inline pid_t current_pid(void)
{
	return (pid_t)arch_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0);
}

static inline pid_t current_tid(void)
{
	return (pid_t)arch_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
}
