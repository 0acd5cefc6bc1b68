/*
 * A goroutine's events come in pieces, through the rings of the threads that ran it. This puts them in order, and
 * gives them a lane of the recording as if the goroutine were a thread.
 */
#pragma once

#include "base/hash_map.h"
#include "formats/writer.h"
#include "session/record_events.h"

/* Where one ring's events have got to. It starts as zeros. */
struct ring_position {
	uint64_t goroutine, piece; /* both 0 on the thread's own stacks */
	uint64_t ticks, sp;
	uint32_t pid;
	bool awaits_event; /* whose values have been taken */
	char name[RECORD_NAME_MAX + 1];
};

struct lane_supply {
	uint32_t (*open)(void *context);
	void (*put)(void *context, uint32_t lane, const uint8_t *events, size_t size);
	void (*close)(void *context, uint32_t lane);
	void *context;
};

struct goroutine_lanes {
	struct vec pieces;
	struct out events;     /* of those */
	struct hash_map lanes; /* of the goroutines that are in a call */
	uint32_t shared_lane;  /* of the others, plus 1 */
	bool has_late_entries; /* then no count of events tells whether a goroutine is in a call */
	bool failed;
};

/* Takes the goroutines' events out of `events`. `program` tells apart those that one process has run. */
void goroutine_lanes_take(struct goroutine_lanes *lanes, struct ring_position *position, uint64_t program,
			  struct vec *events);

/* For after all rings have been read. The newest pieces wait for the next round, unless this is the last. */
void goroutine_lanes_give(struct goroutine_lanes *lanes, bool is_last, const struct lane_supply *supply);

void goroutine_lanes_free(struct goroutine_lanes *lanes);
