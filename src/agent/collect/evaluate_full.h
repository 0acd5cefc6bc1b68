/* The steps that need the full hit path: any register, and floating point. */
#pragma once

#include "agent/collect/collector.h"

/* Returns false for null. */
bool evaluate_in_full(const struct probe_hit *hit, const struct collector *collector, const struct step *step,
		      uint64_t a, uint64_t b, uint64_t *result);
