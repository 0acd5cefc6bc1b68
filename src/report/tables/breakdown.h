/* What `count` and `latency` know of a function's calls beyond its totals: their groups, and the slowest of them. */
#pragma once

#include "report/tables/groups.h"
#include "report/tables/slowest.h"

/* One function's, for one report. */
struct breakdown {
	struct tally whole;	     /* of all its groups */
	struct group *const *groups; /* most calls first; none without --by */
	size_t group_count;
	const struct tally *ungrouped; /* or NULL */
	struct slowest_call *const *slowest;
	size_t slowest_count;
};

/* For a view's `gather`. */
void breakdowns_gather_groups(const struct gathering *gathering, const struct lane *lane);
void breakdowns_gather_slowest(const struct gathering *gathering, uint32_t function, shared_offset list);

/* Between these two, which go around each report, a function's can be had. The caller frees its whole.spread. */
void breakdowns_begin(struct reporter *reporter);
struct breakdown breakdown_of(struct reporter *reporter, uint32_t function);
void breakdowns_end(struct reporter *reporter);

/* For a view's `release`. */
void breakdowns_free(struct reporter *reporter);
