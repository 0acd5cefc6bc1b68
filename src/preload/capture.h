/* Reads the values that a spec asks for out of a call. A bad pointer never faults. */
#pragma once

#include "preload/collector.h"

/* What a call's entry leaves for its return. */
struct captured {
	uint64_t values[FIELDS_MAX + 1];
	unsigned texts_matched;
	uint32_t bad; /* a bit for each field whose value is the address that could not be read */
};

/* Finds out how memory may be read in this process. */
void capture_start(void);

/* Takes the values of the entry, or with `late` of the return, and appends them to the event. */
void capture(const struct probe_hit *hit, const struct spec *spec, bool late, struct captured *captured,
	     struct trace_event *event);
