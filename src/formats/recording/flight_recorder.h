/* Keeps the newest events of all lanes, up to a size, and the calls that were open where they begin. */
#pragma once

#include "formats/recording/recorded_lane.h"

/* A zeroed one is ready once it has a limit. */
struct flight_recorder {
	uint64_t limit, kept, taken; /* in bytes */
	struct vec lanes;	     /* by number */
	struct replay forgotten;     /* its builder counts the calls that have ended there, and what was dropped */
	struct vec queue;
};

/* Takes bytes for the lane of that number. They are whole events, unless the program has written over them. */
void flight_take(struct flight_recorder *recorder, uint32_t number, const void *events, size_t size);

/* The lane's process has ended. Its open calls stay until the limit's worth of newer events has come. */
void flight_end_lane(struct flight_recorder *recorder, uint32_t number);

/* Forgets the oldest events past the limit. It goes by their times, so call it when all lanes have been read. */
void flight_trim(struct flight_recorder *recorder);

/* Gives out all that is kept, in pieces of whole events that fit a block. Returns false if memory is out. */
typedef void events_taker(void *context, uint32_t lane, const uint8_t *events, size_t size);
bool flight_give(const struct flight_recorder *recorder, events_taker *take, void *context);

void flight_free(struct flight_recorder *recorder);
