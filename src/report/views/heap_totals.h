/* Keeps a ledger for each process while it runs, and adds them up for `heap`. */
#pragma once

#include "report/view.h"

/* The values of a sample. The first four are those of Go's heap profiles, in their order. */
enum heap_value { ALLOCATIONS, BYTES, LEAKED_ALLOCATIONS, LEAKED_BYTES, PEAK_BYTES, GROWN_BYTES, HEAP_VALUES };

/* For the view. */
void heap_take(struct reporter *reporter, struct lane_reader *reader);
void heap_end_lane(struct reporter *reporter, struct lane_reader *reader);
void heap_end_round(struct reporter *reporter);
void heap_release(struct reporter *reporter);

/*
 * Makes the samples of `reporter->profile` the totals so far. The peak is that of the process which held most, and the
 * growth is since the last call. Returns how many processes have allocated.
 */
size_t heap_add_up(struct reporter *reporter);
