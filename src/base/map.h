/* A hash map from nonzero words to words, for one thread at a time. Nothing is ever removed. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct map_entry {
	uint64_t key, value;
};

struct map {
	struct vec entries; /* of struct map_entry; a key of 0 is a free one */
	size_t count;
};

/* Returns 0 for an absent key. */
uint64_t map_get(const struct map *map, uint64_t key);

/* Returns the key's value, added as 0 if it is new, or NULL when there is no memory to add it. */
uint64_t *map_put(struct map *map, uint64_t key);

void map_free(struct map *map);
