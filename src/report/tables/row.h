/* One function in a table. */
#pragma once

#include "report/tables/breakdown.h"

struct row {
	const struct hash_map *totals;
	uint32_t function;
	bool has_namesake; /* another row has its module and name */
	uint64_t calls, rank;
	uint64_t left, open;	    /* the unfinished calls: those among `calls`, and those whose end was not seen */
	struct distribution *times; /* for `latency`, in ticks */
	struct breakdown breakdown; /* for `count` and `latency` */
};
