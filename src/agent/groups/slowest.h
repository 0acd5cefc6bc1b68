/* --slowest: each thread keeps its slowest calls of each function, with their values and stacks. */
#pragma once

#include "agent/collect/evaluate.h"

/* For a call whose values have all been put. `stack` is its stack's id, or 0 to take this hit's. */
void keep_if_slow(const struct evaluation *evaluation, shared_offset stack);
