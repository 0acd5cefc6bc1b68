/* Counts calls in a table for each thread. */
#pragma once

#include "agent/collect/collector.h"

extern const struct method count_method;

/* For probe_opts.thread_counters, with a struct collector_segment. */
uint64_t *count_table(void *data);
