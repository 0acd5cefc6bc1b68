/* One run of `report`, as its formats see it. */
#pragma once

#include <errno.h>

#include "formats/calltree.h"
#include "formats/recording/recording_reader.h"
#include "query/options.h"

struct reading {
	struct recording recording;
	const struct options *options;
	struct out out;
	struct out notes; /* for people: standard error */

	void *state;		   /* the format's own, zeroed at first */
	struct vec excludes_used;  /* a bool for each --exclude */
	struct hash_map name_uses; /* how many functions have each name */
	struct vec value_room;
	struct out open_calls; /* of a flight recording, as they are to be printed */
};

/* The visitors' context is the reading. */
struct reading_format {
	struct call_visitors visitors;
	size_t state_size;
	void (*begin)(struct reading *reading);	 /* or NULL */
	void (*finish)(struct reading *reading); /* prints what is left, and frees what the state holds */
};

static inline uint64_t reading_ns(const struct reading *reading, uint64_t ticks)
{
	return (uint64_t)(int64_t)MIN((double)ticks * reading->recording.ns_per_tick + 0.5, 9e18);
}
