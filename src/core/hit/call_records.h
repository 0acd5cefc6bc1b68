/* What the stack of a thread's open calls and the table of its parked ones have in common. */
#pragma once

#include "base/util.h"
#include "core/hit/thread_block.h"

/* That of a struct watched_call, which no hook's is like. */
#define WATCHED_KEY 48

#define RECORD_AREA_MAX (32 << 20) /* bytes, for the stack and for the table */

/* The library takes all at a thread's first hit, so that later ones make no system call. The agent must stay small. */
#ifdef AGENT
#define RECORD_AREA_FIRST 4096
#else
#define RECORD_AREA_FIRST RECORD_AREA_MAX
#endif

typedef void record_visitor(uintptr_t sp, uint64_t key, bool is_parked, void *context);

static inline size_t larger_area(size_t size)
{
	return size ? MIN(4 * size, RECORD_AREA_MAX) : RECORD_AREA_FIRST;
}

static inline struct call_record *record_below(char *end)
{
	return (struct call_record *)end - 1;
}

/* Where a record's data starts, which is where the record before it ends. */
static inline char *record_start(struct call_record *record)
{
	return (char *)(record + 1) - (uint16_t)record->key;
}
