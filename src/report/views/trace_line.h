/* One call of a trace, as a line of text or JSON. */
#pragma once

#include "report/view.h"
#include "session/events.h"

struct traced_call {
	const struct trace_event *entry, *exit; /* there may be no exit */
	unsigned depth;				/* to indent it by */
	bool goes_on;				/* this line only shows its start, ahead of the calls inside it */
	uint64_t goroutine;			/* its id, or 0 */
};

/* The entry's function and question have been checked. */
void print_traced_call(struct reporter *reporter, struct out *out, const struct traced_call *call);
