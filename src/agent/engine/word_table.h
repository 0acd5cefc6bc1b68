/* A map from nonzero words to words that a handler may use. It belongs to one thread, and NULL is an empty one. */
#pragma once

#include <stdint.h>

struct word_table;

/* Returns the key's value, or NULL. */
uint64_t *word_table_find(struct word_table *table, uint64_t key);

/* The same, but adds a new key as 0. That may move every value. Returns NULL if memory is out. */
uint64_t *word_table_put(struct word_table **table, uint64_t key);
