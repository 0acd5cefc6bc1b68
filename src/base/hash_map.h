/* A hash map from nonzero words to words, for one thread at a time. */
#pragma once

#include <stdint.h>

#include "base/util.h"
#include "base/vec.h"

struct hash_map_entry {
	uint64_t key, value;
};

struct hash_map {
	struct vec entries; /* of struct hash_map_entry; a key of 0 is a free one */
	size_t count;
};

/* Returns 0 for an absent key. */
uint64_t hash_map_get(const struct hash_map *map, uint64_t key);

/* Returns the key's value, added as 0 if it is new, or NULL when there is no memory to add it. */
uint64_t *hash_map_put(struct hash_map *map, uint64_t key);

/* Returns the value that the key had, or 0. Other values may move. */
uint64_t hash_map_remove(struct hash_map *map, uint64_t key);

/* Where a key's search starts, before masking. One multiplication would leave evenly spaced addresses in long runs. */
static inline size_t hash_map_home(uint64_t key)
{
	return hash_word(key ^ hash_word(key));
}

/* For a large map, some steps before a key is looked up. gcc would drop a call of it, as having no effect. */
static ALWAYS_INLINE void hash_map_prefetch(const struct hash_map *map, uint64_t key)
{
	if (map->count)
		__builtin_prefetch(VEC_AT(&map->entries, struct hash_map_entry,
					  hash_map_home(key) & (VEC_COUNT(&map->entries, struct hash_map_entry) - 1)));
}

void hash_map_free(struct hash_map *map);
