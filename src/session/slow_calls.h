/* For --slowest: the slowest calls of one function on one thread, in no order. */
#pragma once

#include "session/layout.h"

struct slow_calls {
	uint64_t threshold; /* once the list is full, the least of its times */
	uint32_t count;
	struct slow_entry {
		uint64_t ticks;
		shared_offset call; /* stays for the next call that takes this place */
	} entries[];
};

struct slow_call {
	uint32_t version;	 /* odd while it is being written */
	uint32_t capacity, size; /* of the values */
	uint32_t question;
	uint32_t pid, tid;
	shared_offset stack; /* or 0, and then only the caller is known */
	uint32_t is_left;
	struct stack_frame caller;
	uint64_t goroutine; /* its id, or 0 */
	uint64_t ticks;
	uint64_t values[]; /* as the question has put them */
};
