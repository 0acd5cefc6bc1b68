/* Turns a session into output: as it goes for trace and record, and at the end for all. */
#pragma once

#include "report/out.h"
#include "report/session.h"

/* Names the function at an address of a probed process. */
typedef bool frame_namer(const char *path, const struct stack_module *module, uint64_t address, char *name,
			 size_t size);

struct reporter {
	const struct options *options;
	const struct session *session;
	frame_namer *name_frame;
	struct out out;
	struct out *notes; /* for people, where `out` holds data: standard error */
	bool started;
	uint64_t lost; /* events that could not be written */

	struct vec taken;	     /* one ring's events */
	struct vec open[LANES_MAX];  /* trace: the entries that await their exit */
	struct vec lines, line_text; /* trace: what this round has to print */
	struct vec written;	     /* record: a byte for each function */
};

/* Empties the rings. */
void reporter_drain(struct reporter *reporter);

/* Prints the totals so far. */
void reporter_snapshot(struct reporter *reporter);

/* Whether any target has matched so far. */
bool reporter_matched(const struct reporter *reporter);

/* Prints all that is left. Returns false if no target ever matched, which it says in the notes. */
bool reporter_finish(struct reporter *reporter);

/* Starts over, after fork(). */
void reporter_reset(struct reporter *reporter);

/* The parts. Each is in the file of its name. */
void table_print(struct reporter *reporter);
void stacks_print(struct reporter *reporter);
void trace_take(struct reporter *reporter, size_t lane);
void trace_print(struct reporter *reporter, bool at_end);
void recorder_take(struct reporter *reporter, size_t lane);
void recorder_finish(struct reporter *reporter);

/* In omissions.c: what was skipped, missed and dropped, as the end of a JSON object or as lines of text. */
void omissions_json(struct reporter *reporter);
void omissions_text(struct reporter *reporter, struct out *out);
