/* Writes a profile as pprof reads it: a gzipped protocol buffer that needs no binary beside it. */
#pragma once

#include "formats/profile.h"

/* Tools know the units "count", "bytes" and "nanoseconds". A flame graph shows the name of a count as its unit. */
struct value_type {
	const char *name, *unit;
};

/* What a profile's values mean. */
struct profile_legend {
	const char *title;
	const struct value_type *types; /* one for each value */
	size_t type_count;
	size_t weight; /* the value that weighs a graph, and that pprof shows first */
};

void pprof_write(const struct profile *profile, const struct profile_legend *legend, struct out *out);
