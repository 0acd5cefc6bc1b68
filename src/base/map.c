#include "base/map.h"

#include "base/util.h"

static struct map_entry *find(const struct vec *entries, uint64_t key)
{
	size_t mask = VEC_COUNT(entries, struct map_entry) - 1;

	for (size_t i = hash_word(key);; i++) {
		struct map_entry *entry = VEC_AT(entries, struct map_entry, i & mask);

		if (!entry->key || entry->key == key)
			return entry;
	}
}

uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count ? find(&map->entries, key)->value : 0;
}

static bool grow(struct map *map)
{
	struct vec larger = {0};

	if (!vec_grow(&larger, MAX(map->entries.size * 2, 64 * sizeof(struct map_entry)))) {
		vec_free(&larger);
		return false;
	}
	VEC_EACH(&map->entries, struct map_entry, entry)
		if (entry->key)
			*find(&larger, entry->key) = *entry;
	vec_free(&map->entries);
	map->entries = larger;
	return true;
}

uint64_t *map_put(struct map *map, uint64_t key)
{
	struct map_entry *entry = map->count ? find(&map->entries, key) : NULL;

	if (entry && entry->key)
		return &entry->value;
	if (map->count >= VEC_COUNT(&map->entries, struct map_entry) / 4 * 3 && !grow(map))
		return NULL;
	entry = find(&map->entries, key);
	map->count += !entry->key;
	entry->key = key;
	return &entry->value;
}

void map_free(struct map *map)
{
	vec_free(&map->entries);
	map->count = 0;
}
