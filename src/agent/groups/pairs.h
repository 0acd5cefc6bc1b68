/* The handlers of `latency --until`, which times the way from one target to another. */
#pragma once

#include <probe.h>

/* The first of each is for a site with no return probe. The others serve a --match that needs the result, and have a
 * struct asked_call. */
probe_handler pair_start_hit, pair_start_entry, pair_start_return, pair_start_left;
probe_handler pair_end_hit, pair_end_entry, pair_end_return;
