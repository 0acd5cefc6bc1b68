/* A thread's hash table, by sp, of the records that were in the way on its stack of open calls. For open_calls.c. */
#pragma once

#include "core/hit/call_records.h"

#ifdef AGENT
#define PARKING_BUCKETS 256
#else
#define PARKING_BUCKETS 16384
#endif
#define PARKED_SIZE_CLASSES ((PROBE_CALL_DATA_MAX + RECORD_SIZE) / 16 + 1)

/* Links are offsets into `parked`, and 0 is none. A copy of the record, data first, follows. */
struct parked {
	uint32_t next;
	uint16_t size;
	bool is_left; /* by an exec() or a jump, or by a thread that has ended */
};

struct parking {
	uint32_t size, used, count;
	uint32_t left; /* how many of `count` are */
	uint32_t free[PARKED_SIZE_CLASSES];
	uint32_t buckets[PARKING_BUCKETS];
	_Alignas(8) char parked[];
};

/* Makes the thread's table, or moves it to a larger area. Returns false if it cannot. */
bool parking_grow(struct thread *thread);

/* The table may be NULL. */
void parking_release(struct parking *parking);

/* Drops all records, and keeps the memory. */
void parking_clear(struct parking *parking);

/* Adds a copy of the record, which may move the table. If memory is out, it is lost. */
void parking_add(struct thread *thread, struct call_record *record, bool is_left);

/* Makes way for a record. Returns whether one that it could not be told from may have been a suspended call's. */
bool parking_drop_twin(struct parking *parking, uintptr_t sp, uint64_t key);

void parking_take_all_for_left(struct parking *parking);

/* From any thread, while the owner may be changing the table. A record that has been unparked has the key 0. */
void parking_walk(struct parking *parking, record_visitor *visit, void *context);

static inline struct parked *parked_at(struct parking *parking, uint32_t offset)
{
	return (struct parked *)(parking->parked + offset);
}

static inline struct call_record *parked_record(struct parked *parked)
{
	return record_below((char *)(parked + 1) + parked->size);
}

static inline uint32_t *parking_bucket(struct parking *parking, uintptr_t sp)
{
	return &parking->buckets[sp / 16 % PARKING_BUCKETS];
}

static inline void unpark(struct parking *parking, uint32_t *link)
{
	uint32_t offset = *link;
	struct parked *parked = parked_at(parking, offset);

	parked_record(parked)->key = 0; /* for parking_walk() */
	*link = parked->next;
	parked->next = parking->free[parked->size / 16];
	parking->free[parked->size / 16] = offset;
	parking->count--;
	parking->left -= parked->is_left;
}
