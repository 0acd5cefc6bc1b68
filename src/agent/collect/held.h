/* Memory for values that outlast the hit that read them. It is used again, and takes no lock and seldom a system call.
 */
#pragma once

#include "agent/collect/writer.h"
#include "agent/engine/process_state.h"

/* The start of each piece. */
struct held {
	struct held *next_free;
	struct holdings *owner;
	uint32_t size_class;
	uint32_t uses; /* how often it has been taken */
};

#define HELD_CLASSES 20

/* What is open on a thread or a goroutine, for one session. */
struct open_targets {
	uint64_t token;
	struct under_call *under; /* the innermost */
	uint64_t start;		  /* the newest that waits for --until; see pairs.c */
};

/* One for each of a thread's blocks. It outlasts forks and sessions. */
struct holdings {
	struct held *free[HELD_CLASSES];
	struct open_targets open[COLLECTORS_MAX];	  /* only in the outermost block */
	_Alignas(64) struct held *returned[HELD_CLASSES]; /* by other threads */
};

/* `size` includes the struct held. If there is no room, counts a dropped event and returns NULL. */
void *held_take(const struct collector *collector, size_t size);
void *held_try(size_t size); /* counts nothing */

/* Within a handler, on any thread. */
void held_release(struct held *piece);

/* Anywhere. */
void held_return(struct held *piece);

/* Only within a handler. Returns NULL if memory is out. */
struct open_targets *open_targets_find(const struct collector *collector);

static inline struct open_targets *open_targets_of(const struct point *point)
{
	struct holdings *holdings = running_thread()->holdings;

	if (__builtin_expect(holdings && !running_thread()->goroutine &&
				     holdings->open[point->writer].token == point->collector->link.settings.token,
			     1))
		return &holdings->open[point->writer];
	return open_targets_find(point->collector);
}
