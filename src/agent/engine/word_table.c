#include "agent/engine/word_table.h"

#include "base/util.h"
#include "core/hit/hit_memory.h"

#define ENTRIES_FIRST 64
#define ENTRIES_MAX (1 << 22)

struct word_table {
	size_t size, used;
	struct entry {
		uint64_t key, value;
	} entries[];
};

/* The key's entry, or the free one where it belongs. */
static struct entry *place_of(struct word_table *table, uint64_t key)
{
	size_t at = hash_word(key) & (table->size - 1);

	while (table->entries[at].key && table->entries[at].key != key)
		at = (at + 1) & (table->size - 1);
	return &table->entries[at];
}

uint64_t *word_table_find(struct word_table *table, uint64_t key)
{
	struct entry *entry = table ? place_of(table, key) : NULL;

	return entry && entry->key ? &entry->value : NULL;
}

static struct word_table *grown(const struct word_table *old)
{
	size_t size = old ? 4 * old->size : ENTRIES_FIRST;
	struct word_table *table =
		size <= ENTRIES_MAX ? hit_memory_take(sizeof *table + size * sizeof(struct entry)) : NULL;

	if (!table)
		return NULL;
	table->size = size;
	table->used = old ? old->used : 0;
	for (size_t i = 0; old && i < old->size; i++)
		if (old->entries[i].key)
			*place_of(table, old->entries[i].key) = old->entries[i];
	return table;
}

uint64_t *word_table_put(struct word_table **table, uint64_t key)
{
	uint64_t *value = word_table_find(*table, key);
	struct word_table *roomy = *table;
	struct entry *entry;

	if (value)
		return value;
	if (!roomy || 2 * roomy->used >= roomy->size)
		roomy = grown(roomy);
	if (!roomy)
		return NULL;
	STORE(*table, roomy);
	roomy->used++;
	entry = place_of(roomy, key);
	entry->key = key;
	return &entry->value;
}
