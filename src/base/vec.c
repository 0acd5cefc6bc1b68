#include "base/vec.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/sparse_memory.h"
#include "base/util.h"

#define FIRST_CAPACITY 16384
#define HUGE_CAPACITY (4 << 20)
#define SPARE_SIZE_MAX 4096
#define SLOT_BYTES 1024

/* Most arrays stay tiny, and a mapping would cost more than all that is done with one. */
static _Alignas(64) char slots[64][SLOT_BYTES];
static uint64_t taken_slots;

static void *take_slot(void)
{
	for (uint64_t taken = LOAD(taken_slots); ~taken;)
		if (SWAP_IF(taken_slots, &taken, taken | (taken + 1)))
			return slots[__builtin_ctzll(~taken)];
	return NULL;
}

static void free_slot(const char *slot)
{
	__atomic_fetch_and(&taken_slots, ~(UINT64_C(1) << (slot - *slots) / SLOT_BYTES), __ATOMIC_RELEASE);
}

/* Unmapping an array interrupts every core that runs the process, so a few small ones are kept. */
static void *spares[8];

static void *first_mapping(void)
{
	for (size_t i = 0; i < COUNT_OF(spares); i++) {
		void *spare = __atomic_exchange_n(&spares[i], NULL, __ATOMIC_ACQUIRE);

		if (spare)
			return spare;
	}
	return mmap(NULL, FIRST_CAPACITY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool reserve_on_heap(struct vec *vec, size_t size)
{
	void *data = realloc(vec->data, 2 * size + 1);

	if (!data)
		return false;
	vec->data = data;
	vec->capacity = 2 * size;
	return true;
}

static bool reserve(struct vec *vec, size_t size)
{
	size_t capacity = MAX(vec->capacity, FIRST_CAPACITY);
	void *data;

	if (vec->on_heap)
		return reserve_on_heap(vec, size);
	if (!vec->data && size <= SLOT_BYTES && (vec->data = take_slot())) {
		vec->capacity = SLOT_BYTES;
		return true;
	}
	if (vec->capacity < FIRST_CAPACITY) {
		data = first_mapping();
		if (data == MAP_FAILED)
			return false;
		if (vec->data) {
			memcpy(data, vec->data, vec->size);
			free_slot(vec->data);
		}
		vec->data = data;
		vec->capacity = FIRST_CAPACITY;
	}
	while (capacity < size)
		capacity *= 2;
	data = capacity == vec->capacity ? vec->data : mremap(vec->data, vec->capacity, capacity, MREMAP_MAYMOVE);
	if (data == MAP_FAILED)
		return false;
	if (capacity >= HUGE_CAPACITY)
		madvise(data, capacity, MADV_HUGEPAGE);
	vec->data = data;
	vec->capacity = capacity;
	return true;
}

static ALWAYS_INLINE void *extend(struct vec *vec, size_t bytes)
{
	char *added;

	if (bytes > SIZE_MAX / 4 ||
	    ((!vec->data || vec->size + bytes > vec->capacity) && !reserve(vec, vec->size + bytes)))
		return NULL;
	added = (char *)vec->data + vec->size;
	vec->size += bytes;
	return added;
}

void *vec_grow(struct vec *vec, size_t bytes)
{
	void *added = extend(vec, bytes);

	if (added && !vec->on_heap)
		prefault(added, bytes);
	return added ? memset(added, 0, bytes) : NULL;
}

bool vec_append(struct vec *vec, const void *data, size_t bytes)
{
	void *added = extend(vec, bytes);

	if (added && bytes)
		memcpy(added, data, bytes);
	return added;
}

void vec_free(struct vec *vec)
{
	bool tiny = !vec->on_heap && vec->capacity == FIRST_CAPACITY && vec->size <= SPARE_SIZE_MAX;

	for (size_t i = 0; tiny && vec->data && i < COUNT_OF(spares); i++)
		vec->data = __atomic_exchange_n(&spares[i], vec->data, __ATOMIC_ACQ_REL);
	if (vec->on_heap)
		free(vec->data);
	else if (vec->data && vec->capacity == SLOT_BYTES)
		free_slot(vec->data);
	else if (vec->data)
		munmap(vec->data, vec->capacity);
	*vec = (struct vec){.on_heap = vec->on_heap};
}

void vec_unmap_spares(void)
{
	for (size_t i = 0; i < COUNT_OF(spares); i++) {
		void *spare = __atomic_exchange_n(&spares[i], NULL, __ATOMIC_ACQUIRE);

		if (spare)
			munmap(spare, FIRST_CAPACITY);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic */
static void merge_sort(char *items, size_t count, size_t size, char *spare, int (*compare)(const void *, const void *))
{
	char *right = items + count / 2 * size, *end = items + count * size;
	char *left = spare, *left_end = spare + (right - items);

	if (count < 2)
		return;
	merge_sort(items, count / 2, size, spare, compare);
	merge_sort(right, count - count / 2, size, spare, compare);
	if (compare(right - size, right) <= 0)
		return;
	memcpy(spare, items, right - items);
	for (; left < left_end && right < end; items += size) {
		char **first = compare(left, right) <= 0 ? &left : &right;

		memcpy(items, *first, size);
		*first += size;
	}
	memcpy(items, left, left_end - left);
}

static bool is_sorted(const struct vec *vec, size_t item_size, int (*compare)(const void *, const void *))
{
	for (size_t at = item_size; at < vec->size; at += item_size)
		if (compare((char *)vec->data + at - item_size, (char *)vec->data + at) > 0)
			return false;
	return true;
}

bool vec_sort(struct vec *vec, size_t item_size, int (*compare)(const void *, const void *))
{
	struct vec spare = {0};
	bool has_room;

	if (is_sorted(vec, item_size, compare))
		return true;
	has_room = extend(&spare, vec->size / 2);
	if (has_room)
		merge_sort(vec->data, vec->size / item_size, item_size, spare.data, compare);
	vec_free(&spare);
	return has_room;
}

bool vec_sort_unique(struct vec *vec, size_t item_size, int (*compare)(const void *, const void *),
		     void (*merge)(void *kept, const void *other, const void *context), const void *context)
{
	char *items = vec->data;
	size_t kept = 0;

	if (!vec_sort(vec, item_size, compare))
		return false;
	for (size_t at = item_size; at < vec->size; at += item_size) {
		if (compare(items + kept, items + at) == 0) {
			merge(items + kept, items + at, context);
			continue;
		}
		kept += item_size;
		if (kept != at)
			memcpy(items + kept, items + at, item_size);
	}
	if (vec->size)
		vec->size = kept + item_size;
	return true;
}
