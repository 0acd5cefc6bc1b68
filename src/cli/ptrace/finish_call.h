/* Has a thread do the rest of a system call that our stop cut short, however long that takes. */
#pragma once

#include "cli/ptrace/partial_call.h"

/*
 * Releases the thread in the end, with the sum of the parts as its result. If the rest is not done in a moment,
 * takes_long() is called once. The caller must have all signals blocked.
 */
void finish_call(struct tracee *tracee, struct partial_call *partial, void (*takes_long)(void *context), void *context);

/* Asks a process that is in finish_call() to leave its thread to another tracer for a moment. */
void ask_for_thread(pid_t tracer);
