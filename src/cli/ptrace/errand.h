/* Runs system calls and functions on a stopped thread, and then puts back all that they may have changed in it. */
#pragma once

#include "cli/ptrace/tracee.h"

#define REGISTER_SETS_MAX 8

/* There can be only one at a time. */
struct errand {
	struct tracee *tracee;
	uintptr_t syscall_end; /* just after a system call instruction */
	size_t set_sizes[REGISTER_SETS_MAX];
	uint64_t signal_mask;
	uint64_t held_signals; /* that could not be blocked, and are to be sent again */
	bool at_syscall_end;   /* where the thread is stopped */
	bool lost;	       /* it has exited, or cannot be stopped */
};

void errand_begin(struct errand *errand, struct tracee *tracee, uintptr_t syscall_end);

/* Restores all but the general registers, which stay in the tracee until it is released. */
void errand_end(struct errand *errand);

long errand_syscall(struct errand *errand, long number, const uint64_t args[6]);
bool errand_call(struct errand *errand, uintptr_t stack_top, uintptr_t function, uint64_t a, uint64_t b,
		 uint64_t *result);
