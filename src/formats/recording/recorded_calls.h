/* Rebuilds a recording's calls from its events, and hands them to the visitors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/hash_map.h"
#include "session/record_events.h"

/* An event's values as the file has them, in memory from malloc(). */
struct recorded_values {
	uint64_t columns;
	size_t size;
	uint8_t bytes[];
};

struct recorded_call {
	uint32_t function;
	uint32_t node; /* the visitor's own */
	uint64_t sp;
	uint64_t start, children;	   /* in ticks */
	bool is_recursive;		   /* it lies within another call of its function */
	bool is_unfinished;		   /* it did not return; set when it is left */
	bool is_clipped;		   /* it went on outside the time that is shown */
	bool is_mark;			   /* a marker's hit, which takes no time */
	struct recorded_values *values[2]; /* of its entry and its end, or NULL */
};

struct recorded_thread {
	uint32_t lane, pid, tid;
	uint64_t goroutine; /* its id, if it is one; then it has no tid */
	uint64_t stack;	    /* the one that it runs on */
	uint64_t seen;	    /* when it was last known to be in `calls` */
	struct vec calls;   /* those that are open on that stack, outermost first */
	uint32_t home;	    /* the strand, plus 1, that it left for a far stack without saying so */
	uint32_t strands;   /* how many of them are its own */
	char name[RECORD_NAME_MAX + 1];
	bool is_announced; /* for the visitor to set; a new name clears it */
};

struct call_event {
	uint64_t ticks, sp, stack;
	uint32_t function;
	uint8_t kind; /* enum record_kind; a mark is an entry */
	bool is_mark, is_clipped;
	struct recorded_values *values; /* or NULL */
};

/* Which calls are handed to `left`, in ticks. Zeros select all. The time of the others is their callers' own. */
struct call_selection {
	uint64_t least, since, before;
};

struct call_visitors {
	/* Any may be NULL, as may `parent`. A call whose end was not seen ends when its thread was last seen in it. */
	void (*entered)(void *context, struct recorded_call *call, const struct recorded_call *parent);
	void (*left)(void *context, struct recorded_thread *thread, const struct recorded_call *call, uint64_t ticks);
	void (*thread_ends)(void *context, const struct recorded_thread *thread);

	bool needs_nesting;   /* or else `children` stays 0 */
	bool needs_recursion; /* or else `is_recursive` stays false */
	bool needs_values;
};

struct call_builder {
	struct call_visitors visitors;
	void *context;
	struct call_selection selection;

	bool is_ending_thread;
	bool ends_are_implied;	  /* as in version 1, where any call that is in the way has ended */
	uint64_t ended;		  /* all calls, selected or not */
	uint64_t last_end;	  /* of any of those, in ticks */
	uint64_t dropped;	  /* calls for which there was no room */
	uint64_t unseen_switches; /* exits of calls that had been set aside, with no event to say that they went on */

	struct vec strands, free_strands;
	struct hash_map by_stack, by_sp; /* to strands, plus 1 */
	struct hash_map outermost;	 /* by lane and function: where in `calls` it may be */
};

/* The event's values become the builder's. */
void builder_take(struct call_builder *builder, struct recorded_thread *thread, const struct call_event *event);

/* Sets aside the open calls at this stack pointer and below. */
void builder_displace(struct call_builder *builder, struct recorded_thread *thread, uint64_t sp);

/*
 * Shows each list of open calls but the thread's present one. First come those that were set aside, and then those that
 * wait for the thread to come back to their stack.
 */
typedef void strand_visitor(void *context, uint64_t stack, const struct vec *calls, bool is_set_aside);
void builder_each_strand(const struct call_builder *builder, const struct recorded_thread *thread,
			 strand_visitor *visit, void *context);

/* Ends all that is open, on any of the thread's stacks. */
void builder_end_thread(struct call_builder *builder, struct recorded_thread *thread);

void builder_free(struct call_builder *builder);
