/* A view turns one subcommand's results into output. */
#pragma once

#include "formats/profile.h"
#include "formats/recording/recorder.h"
#include "session/catalog.h"
#include "session/channel.h"

/* What `probe` keeps of a lane. */
struct lane_reader {
	const struct channel *channel;
	struct lane *lane;
	shared_offset offset;
	struct process_id owner;
	struct reporter *reporter;     /* NULL while the lane is free */
	struct vec open;	       /* trace: the entries that await their exit */
	uint32_t recorded_as;	       /* record: its number in the file, plus 1 */
	struct ring_position position; /* record, of a Go program */
	struct process_heap *heap;     /* heap */
	bool has_ended;		       /* for `end_lane`, which also comes before the last report */
};

/* Returns a stack of what a return address stands for: its function, and the inlined ones that were running there. */
typedef uint32_t frame_describer(struct stack_frame frame, struct profile *profile);

/* For -i: the time since the report before, and the calls in each of its rows. */
struct interval {
	uint64_t start_ns, end_ns;
	struct hash_map calls_before;
};

/* One report in the making. */
struct reporter {
	const struct options *options;
	const struct view *view;
	const struct catalog *catalog;
	const struct settings *settings;
	frame_describer *describe_frame;
	struct out out;
	struct out notes; /* for people, where `out` holds data: standard error */
	bool started;
	bool is_finishing; /* this is the last report, and not one of -i */
	bool is_live;	   /* this one takes the place of the one before, on a terminal */
	struct interval interval;

	uint64_t missed, dropped, undecided;
	struct vec unprobed;
	struct hash_map totals; /* of the lanes that have ended, under keys of the view's own */

	struct vec taken;	     /* one ring's events */
	struct vec lines, line_text; /* trace: what this round has to print */
	uint64_t calls_shown;
	bool has_enough;	      /* for -n */
	uint32_t lacks_values;	      /* trace: the first function that was shown with a dropped value, plus 1 */
	struct hash_map errno_habits; /* trace: by function and errno */
	struct hash_map goroutines;   /* trace: those that have calls open, by a hash of their process and id */
	struct vec ended_lanes;	      /* trace: of struct lane_reader, since the last round */
	struct recorder recorder;
	struct profile profile; /* for every view that shows stacks */
	struct hash_map described_frames;
	struct heap_totals *heap;
	struct breakdowns *breakdowns; /* count and latency */
};

struct gathering {
	struct reporter *reporter;
	const struct channel *channel;
	struct hash_map *totals;
	bool empties; /* what is added is taken out of the lane */
};

struct view {
	/* For results that are added up in a lane. */
	void (*gather)(const struct gathering *gathering, struct lane *lane);

	/* For those that come through its ring: its events are in reporter->taken; it has no more; all rings were read.
	 */
	void (*take)(struct reporter *reporter, struct lane_reader *reader);
	void (*end_lane)(struct reporter *reporter, struct lane_reader *reader);
	void (*end_round)(struct reporter *reporter);

	/* Prints what is left, or for a table the totals so far. Called only if a target has matched. */
	void (*print)(struct reporter *reporter, const struct hash_map *totals);
	bool is_table; /* so what was left out is part of it */

	void (*release)(struct reporter *reporter); /* what is the view's own */

	/* The words that list all the functions that were skipped, or NULL to list them here. */
	const char *lists_skipped;
};
