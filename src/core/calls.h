/*
 * A thread's open calls: which hooks ran at each entry, and their call data. Control flow never depends on these
 * records, so losing one costs a handler and never a return.
 */
#pragma once

#include "core/memory.h"
#include "core/thread.h"

/* Starts a thread with no calls. If memory is out, each of its returns is missed. */
void calls_open(struct thread *thread);

/* Releases the memory, unless a call that encloses `sp` is still open. */
void calls_close(struct thread *thread, uintptr_t sp);

/* Clears the way for a call at `sp`. A tail call keeps the records of its chain. */
void calls_enter(struct thread *thread, uintptr_t sp, bool is_tail_call);

/* Adds a record and returns its zeroed data, or NULL if there is no room. */
void *calls_push(struct thread *thread, uintptr_t sp, uint64_t key);

/* Sets aside the records below `sp`. */
void calls_leave(struct thread *thread, uintptr_t sp);

/*
 * Brings back a site's records at `sp` that were set aside. Those of the rest of a chain of tail calls stay, since they
 * may have been set aside in any order. Returns whether there were any records at `sp`.
 */
bool calls_recall(struct thread *thread, uintptr_t sp, const struct hot_site *site);

static inline struct call_record *record_below(char *end)
{
	return (struct call_record *)end - 1;
}

/* Where a record's data starts, which is where the record before it ends. */
static inline char *record_start(struct call_record *record)
{
	return (char *)(record + 1) - (uint16_t)record->key;
}
