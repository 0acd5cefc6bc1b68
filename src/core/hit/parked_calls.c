#include "core/hit/parked_calls.h"

#include "base/sparse_memory.h"
#include "core/hit/hit_memory.h"

#define SAME_SP_MAX 256

bool parking_grow(struct thread *thread)
{
	struct parking *old = thread->parking, *parking;
	size_t size = old ? old->size : 0;

	parking = size < RECORD_AREA_MAX ? hit_memory_take(sizeof *parking + larger_area(size)) : NULL;
	if (!parking)
		return false;
	if (old)
		copy_words(parking, old, sizeof *old + old->used);
	parking->size = larger_area(size);
	thread->parking = parking;
	hit_memory_release(old, sizeof *old + size);
	return true;
}

void parking_release(struct parking *parking)
{
	hit_memory_release(parking, parking ? sizeof *parking + parking->size : 0);
}

void parking_clear(struct parking *parking)
{
	uint32_t size = parking->size;

	zero_words(parking, sizeof *parking);
	parking->size = size;
}

/* When the room is used up, by calls that mostly never will return, all parked records are dropped. */
static uint32_t allocate(struct thread *thread, uint32_t size)
{
	struct parking *parking = thread->parking;
	uint32_t offset = parking->free[size / 16];

	if (offset) {
		parking->free[size / 16] = parked_at(parking, offset)->next;
		return offset;
	}
	if (parking->used + 2 * sizeof(struct parked) + size > parking->size && !parking_grow(thread))
		parking_clear(parking);
	parking = thread->parking;
	offset = parking->used + sizeof(struct parked);
	parking->used += sizeof(struct parked) + size;
	return offset;
}

bool parking_drop_twin(struct parking *parking, uintptr_t sp, uint64_t key)
{
	bool was_suspended = false;
	uint32_t same = 0;

	for (uint32_t *link = parking_bucket(parking, sp); *link;) {
		struct parked *parked = parked_at(parking, *link);
		const struct call_record *other = parked_record(parked);

		if (other->sp == sp && (other->key == key || ++same >= SAME_SP_MAX)) {
			was_suspended |= other->key == key && !parked->is_left;
			unpark(parking, link);
		} else {
			link = &parked->next;
		}
	}
	return was_suspended;
}

/* A call's newest record is parked first, so a bucket lists its records oldest first, as the stack had them. */
void parking_add(struct thread *thread, struct call_record *record, bool is_left)
{
	uint32_t size = (uint16_t)record->key, offset, *bucket;
	struct parked *parked;

	if (!thread->parking && !parking_grow(thread))
		return;
	parking_drop_twin(thread->parking, record->sp, record->key);
	offset = allocate(thread, size);
	bucket = parking_bucket(thread->parking, record->sp);
	parked = parked_at(thread->parking, offset);
	*parked = (struct parked){*bucket, size, is_left};
	copy_words(parked + 1, record_start(record), size);
	*bucket = offset;
	thread->parking->count++;
	thread->parking->left += is_left;
}

void parking_take_all_for_left(struct parking *parking)
{
	for (size_t i = 0; i < PARKING_BUCKETS; i++)
		for (uint32_t at = parking->buckets[i]; at; at = parked_at(parking, at)->next)
			parked_at(parking, at)->is_left = true;
	parking->left = parking->count;
}

void parking_walk(struct parking *parking, record_visitor *visit, void *context)
{
	uint32_t used = LOAD(parking->used), size;

	for (uint32_t at = sizeof(struct parked); at < used; at += sizeof(struct parked) + size) {
		const struct call_record *record;

		size = LOAD(parked_at(parking, at)->size);
		if (size < RECORD_SIZE || size % RECORD_SIZE || size > used - at)
			break;
		record = record_below((char *)(parked_at(parking, at) + 1) + size);
		visit(LOAD(record->sp), LOAD(record->key), true, context);
	}
}
