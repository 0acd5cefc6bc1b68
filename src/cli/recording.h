/* Reads a recording as a stream, and rebuilds its calls. The file is untrusted, and may be cut off anywhere. */
#pragma once

#include <stdio.h>

#include "report/session.h"

struct recorded_function {
	char *module, *name; /* NULL if the file never named it */
	uint64_t address;
};

struct recorded_call {
	uint32_t function;
	uint32_t node; /* the visitor's own */
	uint64_t sp;
	uint64_t start, children; /* in ticks */
};

struct recorded_thread {
	uint32_t pid, tid;
	uint64_t ticks, sp;
	struct vec calls; /* those that are open, outermost first */
};

struct recording {
	struct vec functions;
	struct recorded_thread threads[LANES_MAX];
	double ns_per_tick;
	uint64_t missed, dropped;
	bool complete;

	/*
	 * `entered` and `parent` may be NULL. A call that never returned ends when its thread was last seen inside it.
	 */
	void (*entered)(struct recording *recording, const struct recorded_thread *thread, struct recorded_call *call,
			const struct recorded_call *parent);
	void (*left)(struct recording *recording, const struct recorded_thread *thread,
		     const struct recorded_call *call, uint64_t ticks);
	void (*progress)(FILE *file); /* or NULL */
};

/* Returns false if the file is no recording that this version can read. */
bool recording_read_header(FILE *file, struct recording *recording, struct complaint *complaint);

/* Reads up to the end, or to where the file is cut or damaged. */
void recording_read(FILE *file, struct recording *recording);

void recording_free(struct recording *recording);

static inline struct recorded_function *recording_function(const struct recording *recording, uint32_t index)
{
	return VEC_AT(&recording->functions, struct recorded_function, index);
}
