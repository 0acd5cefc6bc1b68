/* Reads a recording as a stream, and rebuilds its calls. The file is untrusted, and may be cut off anywhere. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "formats/recording/recorded_columns.h"
#include "formats/recording/recorded_lane.h"

struct recording {
	struct vec functions;
	struct vec lanes;
	struct hash_map lane_places; /* by number, plus 1 */
	struct column_sets columns;
	struct vec unprobed; /* of struct unprobed */
	struct vec doubts;   /* of struct doubted, each with its strings in one allocation */
	double ns_per_tick;
	uint64_t missed, dropped;
	uint64_t bytes_read; /* up to the end of the last sound block */
	uint64_t forgotten_calls;
	bool is_newest_only; /* it is a flight recorder's */
	bool complete;

	/* The caller sets the builder's visitors, context and selection, and these two, which may be NULL. */
	struct replay replay;
	bool (*excludes)(void *context, const struct recorded_function *function);
	void (*progress)(FILE *file, uint64_t bytes_read, bool is_done);
};

/* Returns false if the file is no recording that this version can read. */
bool recording_read_header(FILE *file, struct recording *recording);

/* Reads up to the end, or to where the file is cut or damaged. */
void recording_read(FILE *file, struct recording *recording);

void recording_free(struct recording *recording);

static inline struct recorded_function *recording_function(const struct recording *recording, uint32_t index)
{
	return VEC_AT(&recording->functions, struct recorded_function, index);
}
