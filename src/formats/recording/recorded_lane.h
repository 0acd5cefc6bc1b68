/* Follows one lane's events, which are differences and untrusted, and hands them to a builder of calls. */
#pragma once

#include "formats/recording/recorded_calls.h"

struct recorded_function {
	char *module, *name; /* NULL if the file never named it */
	char *aliases;	     /* a line for each, or NULL */
	uint64_t address;
	bool is_excluded; /* so its events are passed over */
};

/* What the lanes of one recording share. */
struct replay {
	struct call_builder builder;
	const struct vec *functions; /* of struct recorded_function; with NULL, any number is one */
	bool sorts_events;	     /* since a call's entry may come with its exit, after the calls within it */
};

struct recorded_lane {
	struct recorded_thread thread;
	struct call_event last; /* its `values` are for the next event */
	uint64_t cut;		/* the time up to which its events are missing */
	struct vec held;	/* the events that are still to be sorted */
};

/* Returns false at bytes that are no event. */
bool lane_take_events(struct replay *replay, struct recorded_lane *lane, const uint8_t *at, const uint8_t *end);

/* Ends its open calls, and frees what it holds. */
void lane_end_thread(struct replay *replay, struct recorded_lane *lane);
