/* A thread's own part of a session. All of this is fit for a light handler, and no two threads share a cache line. */
#pragma once

#include "agent/collect/collector.h"
#include "agent/engine/threads.h"

/* It lies among the thread's cells, so the child of a fork starts with none. */
struct writer {
	struct lane *lane;
	char *ring;
	uint64_t ring_mask;
	uint64_t limit;		 /* the ring's head may go this far with no further check */
	uint64_t straight_limit; /* below this, a short recorded event has room in one piece */
	uint64_t ticks, sp;	 /* of the last recorded event */
	pid_t recorded_tid;
	bool is_busy;
	uint16_t id_checks; /* for so many more hits, the kernel is asked who is calling */
	uint64_t name_version;
	char name[16];
	bool is_torn;		    /* a hit was abandoned, so `ticks` and `sp` may not be those of the last event */
	uint32_t recorded_name;	    /* the upper half of name_version, when the name was last recorded */
	uintptr_t stack;	    /* of the last recorded event */
	uintptr_t origin;	    /* and its goroutine's */
	uintptr_t displaced;	    /* the stack_args of calls that the next event is to give up, or 0 */
	struct word_table *covered; /* latency: by coroutine and function; see struct histogram */
	uint64_t calls;		    /* for telling a trace's calls apart */
	uint64_t missed;	    /* heap: the channel's count when the outermost open call began */
	char *scratch;
	size_t scratch_size;
};

/* Whether a straight_limit has ever been set. An event in Go code never sets one, and must not use one. */
extern bool writers_may_go_straight __attribute__((visibility("hidden")));

/* Only within a handler. */
static inline struct writer *own_writers(void)
{
	return running_thread()->cells_in_use;
}

/* Only within a handler. Returns NULL outside Go code, and on the stacks of Go's runtime, which stay on their thread.
 */
static inline struct goroutine *own_goroutine(void)
{
	struct goroutine *goroutine = running_thread()->goroutine;

	return __builtin_expect(goroutine != NULL, 0) && goroutine->id ? goroutine : NULL;
}

/* Whether a call that began in a lane ends in this process. A goroutine may have moved to another thread. */
static inline bool began_here(const struct lane *lane, const struct writer *writer)
{
	return __builtin_expect(lane == writer->lane, 1) || (lane && own_goroutine());
}

static inline void count_dropped(const struct collector *collector)
{
	ADD(collector->link.header->dropped, 1);
}

/* Gives it a lane. If there is no room, counts a dropped event and returns NULL, as the functions below do. */
struct writer *writer_claim(struct writer *writer, struct collector *collector);

static inline struct writer *writer_of(const struct point *point)
{
	struct writer *writer = &own_writers()[point->writer];

	return __builtin_expect(writer->lane != NULL, 1) ? writer : writer_claim(writer, point->collector);
}

/* Gives an empty place in the channel something to point at. */
void *shared_fill(struct collector *collector, shared_offset *place, size_t size);

static inline void *shared_object(struct collector *collector, shared_offset *place, size_t size)
{
	return __builtin_expect(*place, 1) ? link_at(&collector->link, *place) : shared_fill(collector, place, size);
}

/* The function's entry in this thread's table. */
static inline void *table_entry(const struct writer *writer, const struct point *point, size_t entry_size)
{
	struct collector *collector = point->collector;
	char *table = shared_object(collector, &writer->lane->tables[point->segment],
				    collector->segments[point->segment].slots * entry_size);

	return table ? table + point->slot * entry_size : NULL;
}

/* Makes sure of room in the ring, waiting while `probe` empties it. Otherwise counts a dropped event. */
bool ring_make_room(struct writer *writer, struct collector *collector, size_t size);

/* Into room that was made. */
void ring_put(struct writer *writer, const void *event, size_t size);

/* The same in parts: each is written so far past the head, and then the head moves over all of them. */
void ring_write(struct writer *writer, size_t offset, const void *bytes, size_t size);

static inline void ring_publish(struct writer *writer, size_t size)
{
	STORE(writer->lane->head, writer->lane->head + size);
}

/* The block's thread may have a new name. */
void writers_note_rename(struct thread *block);

/* The block's thread now runs on another stack. */
void writers_note_switch(struct thread *block);

/* The block's thread is no longer in any call at this stack pointer or below. */
void writers_note_displaced(struct thread *block, uintptr_t call_sp);

/* The block's handler was left by a jump, at any instruction. */
void writers_mend(struct thread *block);

/* For a session that has ended, once no handler of its is running. */
void writers_forget(const struct collector *collector);
