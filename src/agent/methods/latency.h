/* Times calls, into a histogram for each thread and function. */
#pragma once

#include "agent/collect/writer.h"
#include "session/histogram.h"

extern const struct method latency_method;

/* The function's, on this thread. Returns NULL, having counted a dropped event, if there is no room. */
struct histogram *latency_histogram(const struct writer *writer, const struct point *point);

/* Ends a pair of --until, whose start was counted as open in any lane. Unless it `passes`, it leaves no trace. */
void latency_end_pair(const struct writer *writer, const struct point *point, uint64_t ticks, bool passes);
