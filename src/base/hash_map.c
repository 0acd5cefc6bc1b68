#include "base/hash_map.h"

static struct hash_map_entry *find(const struct vec *entries, uint64_t key)
{
	size_t mask = VEC_COUNT(entries, struct hash_map_entry) - 1;

	for (size_t i = hash_map_home(key);; i++) {
		struct hash_map_entry *entry = VEC_AT(entries, struct hash_map_entry, i & mask);

		if (!entry->key || entry->key == key)
			return entry;
	}
}

uint64_t hash_map_get(const struct hash_map *map, uint64_t key)
{
	return map->count ? find(&map->entries, key)->value : 0;
}

static bool grow(struct hash_map *map)
{
	struct vec larger = {.on_heap = map->entries.on_heap};

	if (!vec_grow(&larger, MAX(map->entries.size * 2, 64 * sizeof(struct hash_map_entry)))) {
		vec_free(&larger);
		return false;
	}
	VEC_EACH(&map->entries, struct hash_map_entry, entry)
		if (entry->key)
			*find(&larger, entry->key) = *entry;
	vec_free(&map->entries);
	map->entries = larger;
	return true;
}

uint64_t *hash_map_put(struct hash_map *map, uint64_t key)
{
	struct hash_map_entry *entry = map->count ? find(&map->entries, key) : NULL;

	if (entry && entry->key)
		return &entry->value;
	if (map->count >= VEC_COUNT(&map->entries, struct hash_map_entry) / 4 * 3 && !grow(map))
		return NULL;
	entry = find(&map->entries, key);
	map->count += !entry->key;
	entry->key = key;
	return &entry->value;
}

/* Each later entry of the run moves up into the gap, unless that lies before its own first choice. */
uint64_t hash_map_remove(struct hash_map *map, uint64_t key)
{
	struct hash_map_entry *entries = map->entries.data, *entry = map->count ? find(&map->entries, key) : NULL;
	size_t mask = VEC_COUNT(&map->entries, struct hash_map_entry) - 1, gap;
	uint64_t value;

	if (!entry || !entry->key)
		return 0;
	value = entry->value;
	gap = entry - entries;
	for (size_t at = (gap + 1) & mask; entries[at].key; at = (at + 1) & mask) {
		if (((at - hash_map_home(entries[at].key)) & mask) >= ((at - gap) & mask)) {
			entries[gap] = entries[at];
			gap = at;
		}
	}
	entries[gap] = (struct hash_map_entry){0};
	map->count--;
	return value;
}

void hash_map_free(struct hash_map *map)
{
	vec_free(&map->entries);
	map->count = 0;
}
