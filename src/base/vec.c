#include "base/vec.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

#define FIRST_CAPACITY 16384
#define SPARE_SIZE_MAX 4096

/* Most arrays stay tiny, and unmapping one interrupts every core that runs the process, so a few are kept. */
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
	if (!vec->data) {
		data = first_mapping();
		if (data == MAP_FAILED)
			return false;
		vec->data = data;
		vec->capacity = FIRST_CAPACITY;
	}
	while (capacity < size)
		capacity *= 2;
	data = capacity == vec->capacity ? vec->data : mremap(vec->data, vec->capacity, capacity, MREMAP_MAYMOVE);
	if (data == MAP_FAILED)
		return false;
	vec->data = data;
	vec->capacity = capacity;
	return true;
}

void *vec_grow(struct vec *vec, size_t bytes)
{
	char *added;

	if (bytes > SIZE_MAX / 4 ||
	    ((!vec->data || vec->size + bytes > vec->capacity) && !reserve(vec, vec->size + bytes)))
		return NULL;
	added = (char *)vec->data + vec->size;
	vec->size += bytes;
	return memset(added, 0, bytes);
}

bool vec_append(struct vec *vec, const void *data, size_t bytes)
{
	void *added = vec_grow(vec, bytes);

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
	else if (vec->data)
		munmap(vec->data, vec->capacity);
	*vec = (struct vec){.on_heap = vec->on_heap};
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

bool vec_sort(struct vec *vec, size_t item_size, int (*compare)(const void *, const void *))
{
	struct vec spare = {0};
	bool sorted = vec->size <= item_size || vec_grow(&spare, vec->size / 2);

	if (spare.data && sorted)
		merge_sort(vec->data, vec->size / item_size, item_size, spare.data, compare);
	vec_free(&spare);
	return sorted;
}
