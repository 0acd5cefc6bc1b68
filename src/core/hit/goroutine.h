/* What the agent keeps for a goroutine. Only the thread that runs it touches this, so it needs no lock. */
#pragma once

#include <stdint.h>

#define GOROUTINE_BRANCH_BITS 2

/* A thread's system stack and its signal stack each have one too, whose id is 0. */
struct goroutine {
	uintptr_t g;	     /* the runtime's own record, or 0 on a thread that it does not know */
	uint64_t id;	     /* as Go's tracebacks print it */
	uintptr_t low, high; /* the stack that the hit is on, or zeros */
	uintptr_t origin;    /* a stack pointer less this stays the same when the stack moves */

	/* For the running handler: a word that is shared by the open calls of its function, and starts as 0. */
	uint64_t *shared_word;
	uintptr_t entry_low,
		entry_size; /* for the handler of a call's end: the stack at its entry. Otherwise no size */

	struct go_calls *calls;
	struct open_targets *targets; /* by collector, or NULL */
	uint32_t traced_calls;
	uint32_t recorded_pieces;	  /* runs of its events in one lane */
	const struct writer *recorded_in; /* the last of them */
	struct goroutine *branches[1 << GOROUTINE_BRANCH_BITS];
};
