/* A thread's own part of a session. All of this is fit for a light handler, and no two threads share a cache line. */
#pragma once

#include "base/ids.h"
#include "preload/collector.h"

struct writer {
	uint32_t generation; /* the rest holds if this is the collector's */
	uint32_t claimed_in; /* the same, but it stays set around fork() */
	uint32_t pid;
	bool stalled, announced;
	struct lane *lane;
	char *body;
	uint64_t limit;		 /* the ring's head may go this far with no further check */
	uint64_t straight_limit; /* below this, a short recorded event has room in one piece */
	uint64_t ticks, sp;	 /* of the last recorded event */
};

extern THREAD_LOCAL struct writer writers[COLLECTORS_MAX];

/* Returns NULL, and counts a dropped event, if every lane has a living owner. */
struct writer *writer_claim(struct collector *collector);

static inline struct writer *writer_of(const struct point *point)
{
	struct writer *writer = &writers[point->slot];

	return __builtin_expect(writer->generation == point->generation, 1) ? writer : writer_claim(point->collector);
}

/* Set at the start, and by writers_after_fork(). */
extern uint32_t own_pid;

/* Hits can come between fork() and its child handler, so meanwhile each one checks whose lane it has. */
void writers_before_fork(void);
void writers_after_fork(void);

/* Makes sure of room in the ring, waiting while `probe` empties it. Otherwise counts a dropped event. */
bool ring_make_room(struct writer *writer, const struct collector *collector, size_t size);

void latency_add(struct writer *writer, const struct point *point, uint64_t ticks);
void record_add(struct writer *writer, const struct point *point, enum record_kind kind, uint64_t ticks,
		const void *sp);

static inline void count_dropped(const struct collector *collector)
{
	ADD(collector->session.shared->dropped, 1);
}

/* Sleeps for the whole time, whatever signals come. */
void nap(uint64_t ns);
