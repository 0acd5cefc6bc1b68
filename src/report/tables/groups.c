#include "report/tables/groups.h"

#include <stdlib.h>

#define CHUNK_BYTES (256 << 10)
#define INDEX_FIRST 256

uint64_t group_hash(const struct group *group)
{
	uint64_t hash = group->function * 2 + group->is_ungrouped;

	for (size_t i = 0; i < group->key_size / sizeof *group->key; i++)
		hash = ((hash << 23 | hash >> 41) ^ group->key[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return hash_word(hash ^ hash >> 32) | UINT64_C(1) << 63;
}

/* The key's entry in the index, or the free one where it belongs. */
static uint32_t *place_of(const struct group_set *set, const struct group *key)
{
	for (size_t at = group_hash(key);; at++) {
		uint32_t *place = VEC_AT(&set->index, uint32_t, at & (VEC_COUNT(&set->index, uint32_t) - 1));
		const struct group *group = *place ? *VEC_AT(&set->groups, struct group *, *place - 1) : NULL;

		if (!group || (group->function == key->function && group->is_ungrouped == key->is_ungrouped &&
			       group->key_size == key->key_size && memcmp(group->key, key->key, key->key_size) == 0))
			return place;
	}
}

static bool grow_index(struct group_set *set)
{
	struct vec larger = {0};

	if (!vec_grow(&larger, MAX(2 * set->index.size, INDEX_FIRST * sizeof(uint32_t))))
		return false;
	vec_free(&set->index);
	set->index = larger;
	for (size_t i = 0; i < VEC_COUNT(&set->groups, struct group *); i++)
		*place_of(set, *VEC_AT(&set->groups, struct group *, i)) = i + 1;
	return true;
}

static struct group *allocate(struct group_set *set, size_t size)
{
	size = align_up(size, _Alignof(struct group));
	if (!set->chunks.size || set->chunk_used + size > CHUNK_BYTES) {
		char *chunk = malloc(CHUNK_BYTES);

		set->chunks.on_heap = true;
		if (!chunk || !vec_append(&set->chunks, &chunk, sizeof chunk)) {
			free(chunk);
			return NULL;
		}
		set->chunk_used = 0;
	}
	set->chunk_used += size;
	return (struct group *)(*VEC_AT(&set->chunks, char *, VEC_COUNT(&set->chunks, char *) - 1) + set->chunk_used -
				size);
}

struct tally *groups_tally(struct group_set *set, const struct group *key)
{
	size_t count = VEC_COUNT(&set->groups, struct group *);
	uint32_t *place = 2 * count < VEC_COUNT(&set->index, uint32_t) || grow_index(set) ? place_of(set, key) : NULL;
	struct group *group;

	if (!place || *place)
		return place ? &(*VEC_AT(&set->groups, struct group *, *place - 1))->tally : NULL;
	group = allocate(set, sizeof *group + key->key_size);
	if (!group || !vec_append(&set->groups, &group, sizeof(struct group *)))
		return NULL;
	memcpy(group, key, sizeof *group + key->key_size);
	group->tally = (struct tally){0};
	*place = count + 1;
	return &group->tally;
}

bool tally_merge(struct tally *tally, const struct tally *other)
{
	tally->calls += other->calls;
	tally->nulls += other->nulls;
	tally->sum = (wide_integer)((unsigned __int128)tally->sum + other->sum);
	tally->float_sum += other->float_sum;
	return distribution_merge(&tally->spread, other->spread);
}

bool groups_merge(struct group_set *set, const struct group_set *other)
{
	VEC_EACH(&other->groups, struct group *const, group) {
		struct tally *tally = groups_tally(set, *group);

		if (!tally || !tally_merge(tally, &(*group)->tally))
			return false;
	}
	return true;
}

void groups_free(struct group_set *set)
{
	VEC_EACH(&set->groups, struct group *const, group)
		free((*group)->tally.spread);
	VEC_EACH(&set->chunks, char *, chunk)
		free(*chunk);
	vec_free(&set->groups);
	vec_free(&set->index);
	vec_free(&set->chunks);
	set->chunk_used = 0;
}

static int by_function_and_calls(const void *a, const void *b)
{
	const struct group *one = *(struct group *const *)a, *other = *(struct group *const *)b;
	int order = COMPARE(one->function, other->function);

	order = order ? order : COMPARE(one->is_ungrouped, other->is_ungrouped);
	order = order ? order : COMPARE(other->tally.calls, one->tally.calls);
	if (!order && one->key_size && other->key_size)
		order = COMPARE((int64_t)one->key[0], (int64_t)other->key[0]);
	order = order ? order : memcmp(one->key, other->key, MIN(one->key_size, other->key_size));
	return order ? order : COMPARE(one->key_size, other->key_size);
}

void groups_sort(struct group **groups, size_t count)
{
	if (count)
		qsort(groups, count, sizeof(struct group *), by_function_and_calls);
}

void group_values(const struct group *group, const struct put_value *values[KEYS_MAX])
{
	const struct put_value *value = (const void *)group->key;

	for (size_t i = 0; i < KEYS_MAX; i++)
		values[i] = NULL;
	for (; (const char *)value < (const char *)group->key + group->key_size; value = next_put_value(value))
		values[value->column] = value;
}
