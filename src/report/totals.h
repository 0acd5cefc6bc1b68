/* Adds up the threads' tables. */
#pragma once

#include "report/view.h"

/* A key for one of a function's numbers. */
static inline uint64_t total_key(uint32_t function, unsigned number)
{
	return (uint64_t)(function + 1) << 16 | number;
}

/* Returns the total, or a stand-in if memory is out, which fails the report. */
uint64_t *total_at(struct reporter *reporter, struct hash_map *totals, uint64_t key);

/* Adds a number from shared memory to a total. */
void gather_number(const struct gathering *gathering, uint64_t *number, uint64_t key);

/* Visits each function's entry in a lane's tables. */
typedef void entry_visitor(const struct gathering *gathering, uint32_t function, void *entry);
void gather_entries(const struct gathering *gathering, const struct lane *lane, size_t entry_size,
		    entry_visitor *visit);
