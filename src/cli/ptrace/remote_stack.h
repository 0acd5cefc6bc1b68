/* Unwinds a stopped thread of another process with libunwind, by the tables in that process's memory. */
#pragma once

#include "cli/ptrace/address_space.h"
#include "cli/ptrace/tracee.h"

#define REMOTE_FRAMES_MAX 1024

struct remote_stack {
	uintptr_t frames[REMOTE_FRAMES_MAX]; /* the pc, and then return addresses. Probes' return stubs are left out. */
	size_t count;
	bool complete;	       /* it reaches the thread's first function */
	bool is_certain;       /* and nothing that it needed was missing */
	uintptr_t sp, last_sp; /* of the first frame and of the last */

	/* Or NULL: hears of each word of memory that holds a return stub. */
	void (*on_stub)(uintptr_t at, uintptr_t stub, uintptr_t caller, void *context);
	void *context;
};

/* To be called first, while no thread waits. */
void prepare_to_unwind(void);

void unwind_remote_stack(struct address_space *space, const struct tracee *tracee, struct remote_stack *stack);

/* Goes as far as it can without stopping the thread, which gives no register but the pc and the stack pointer. */
void unwind_sleeping_stack(struct address_space *space, pid_t tid, const struct remote_syscall *call,
			   struct remote_stack *stack);

/* Whether the code there is what a signal handler returns to. */
bool is_signal_return_at(const struct address_space *space, uintptr_t pc);

/* The real return address if the word is a return stub's, and else the word. */
uintptr_t past_return_stub(const struct address_space *space, uintptr_t word);
