/* What /proc tells of another process's threads without stopping them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/ptrace_call.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct thread_status {
	char state; /* as in ps; 'X' if it is gone */
	pid_t tracer;
	bool strict_seccomp;
	uint64_t switches;			    /* how often it has left a processor */
	uint64_t pending, blocked, ignored, caught; /* of SIGNAL_BIT(). `ignored` includes those ignored by default. */
};

struct thread_status thread_status(pid_t pid, pid_t tid);
bool has_exited(const struct thread_status *status);

/* A thread that has not exited, or 0. After the main thread's exit, only /proc/TID of such a one shows the process. */
pid_t live_thread(pid_t pid);

/* The number is -1 unless the thread sleeps in a system call. */
struct remote_syscall sleeping_syscall(pid_t pid, pid_t tid);
