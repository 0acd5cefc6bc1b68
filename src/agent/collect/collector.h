/* One session in this process. */
#pragma once

#include "agent/engine/link.h"
#include "base/hash_map.h"
#include "core/probes/probe_list.h"
#include "language/question.h"

struct collector;
struct writer;

/* What a handler gets as its data: one probed function. */
struct point {
	struct collector *collector;
	const struct question *question; /* or NULL */
	uintptr_t module_low;
	struct point *other; /* of the same function, at a site that differs */
	uint32_t function, slot;
	uint32_t event; /* how its recorded entries start */
	uint8_t event_bits;
	uint8_t segment;
	uint8_t writer; /* the collector's index */
	bool entry_only;
	bool is_enclosed; /* as in struct site_answer */
	uint32_t question_index;
};

struct collector_segment {
	struct collector *collector;
	struct point *points; /* by slot */
	uint32_t slots;
};

/* Where a module lies, for stack frames. An entry with no size is free. */
struct frame_module {
	uintptr_t low, size;
	uint32_t file;
	bool is_from;
	bool holds_others; /* in the gaps between its segments */
};

#define FRAME_MODULES_MAX 4096

struct collector {
	struct link link;
	const struct method *method;
	bool is_open; /* false once it is being taken down, and then only a thread that holds the channels may use it */
	bool is_armed, watches_loader, needs_frames, has_said_ambiguous, has_said_too_long;
	bool reads_memory; /* some question does */
	uint8_t index;
	uint64_t searched;	   /* the modules up to this serial */
	struct vec probes;	   /* of struct probe * */
	struct probe *go_exits[2]; /* before an instruction, and after one */
	struct collector_segment segments[SEGMENTS];
	struct hash_map questions; /* by index */

	struct frame_module *frame_modules;
	uint32_t frame_module_count;
	uint64_t modules_hash;

	void *handlers; /* what `load` opened */
};

#define METHOD_DATA_SIZE 32

/* One call that has passed the filter. */
struct passed_call {
	struct probe_hit *hit;
	const struct point *point;
	struct writer *writer;
	uint64_t start_ticks, end_ticks;
	void *data;   /* METHOD_DATA_SIZE bytes that last from its entry to its end */
	bool is_left; /* by an exception or a jump */

	/* What the question has just put: a run of struct put_value. */
	const char *values;
	size_t values_size;
	const struct saved_values *saved; /* has the question's sum */
};

/* How one subcommand collects. */
struct method {
	/* With no filter, if it has them: a detour that counts, or handlers that use integer registers only. */
	bool counts_in_detour;
	probe_handler *on_entry, *on_return, *on_left, *on_cut;
	probe_handler *on_entry_only; /* takes their place at a site that has no return */
	size_t call_data_size;

	/* Otherwise these are called: once for each call, at its entry if the filter can decide there; and at its
	 * return. */
	void (*take)(const struct passed_call *call);
	void (*take_return)(const struct passed_call *call);

	/* Or NULL: at the entry of each call whose return is awaited, and at the end of one that then does not pass. */
	void (*open)(const struct passed_call *call);
	void (*discard)(const struct passed_call *call);
	bool sends_values; /* as trace events */

	void (*prepare)(struct point *point);
	bool reads_clock, needs_frames;
	bool needs_full_path; /* for `take` */
};

static inline bool collector_runs_handlers(const struct collector *collector)
{
	const struct settings *settings = &collector->link.settings;

	return settings->mode != MODE_LOAD && (settings->has_filter || !collector->method->counts_in_detour);
}
