/* The handlers of count and latency with --by, --sum, --hist or --slowest. */
#pragma once

#include "agent/groups/asked_call.h"

/* The first is for a site with no return probe, and needs no call data. The others have a struct asked_call. */
probe_handler grouped_hit, grouped_entry, grouped_return, grouped_left;

/* For a call that has passed, and whose values have all been put. `stack` is its stack's id, or 0 to take this hit's.
 */
void grouped_take(const struct evaluation *evaluation, shared_offset stack);
