#include "report/totals.h"

#include <errno.h>

uint64_t *total_at(struct reporter *reporter, struct hash_map *totals, uint64_t key)
{
	static uint64_t nowhere;
	uint64_t *total = hash_map_put(totals, key);

	if (!total)
		reporter->out.error = ENOMEM;
	return total ? total : &nowhere;
}

void gather_number(const struct gathering *gathering, uint64_t *number, uint64_t key)
{
	uint64_t value = LOAD(*number);

	if (!value)
		return;
	*total_at(gathering->reporter, gathering->totals, key) += value;
	if (gathering->empties)
		*number = 0;
}

void gather_entries(const struct gathering *gathering, const struct lane *lane, size_t entry_size, entry_visitor *visit)
{
	for (size_t i = 0; i < SEGMENTS; i++) {
		const struct segment *segment = &gathering->channel->segments[i];
		uint32_t used = LOAD(segment->used);
		char *table = channel_at(gathering->channel, LOAD(lane->tables[i]), used * entry_size);

		for (uint32_t slot = 0; table && slot < used; slot++)
			visit(gathering, segment->functions[slot], table + slot * entry_size);
	}
}
