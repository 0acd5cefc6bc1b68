/* What goes through a lane's ring. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* trace. A struct put_value follows the event for each column that is not null. */

enum trace_kind {
	TRACE_ENTRY,
	TRACE_ENTRY_ONLY, /* its return cannot be probed */
	TRACE_EXIT,
	TRACE_FILTERED, /* it returned, and is not to be shown */
	TRACE_LEFT,	/* by an exception or a jump */
};

struct trace_event {
	uint32_t size;
	uint32_t function;
	uint32_t pid, tid;
	uint32_t call;
	uint32_t stack; /* of an entry, for --stack: its id, which `probe` replaces by its number in the profile */
	uint64_t ticks;
	int32_t error_number;
	uint32_t question : 24, kind : 6;
	uint32_t has_goroutine : 1; /* its id follows the values, and `call` counts that goroutine's calls */
	uint32_t is_announced : 1;  /* for `probe` to set */
};

#define TRACE_EVENT_FIXED \
	(sizeof(struct trace_event) + sizeof(uint64_t)) /* the most that it takes besides its values */

/* load: what the handlers print goes into the ring as it is. */
