/* Runs a question's steps at a hit. One that needs no full path runs in integer registers alone. */
#pragma once

#include "agent/collect/writer.h"
#include "language/operations.h"

struct evaluation {
	struct probe_hit *hit;
	const struct point *point;
	struct writer *writer;
	struct saved_values *saved;
	uint64_t duration_ticks;
	char *put_at;	      /* where the next value goes. There is room for the question's event_bytes */
	uint64_t bad_address; /* that was last read, plus 1; or 0 */
	bool is_left;	      /* the call did not return, so it has no result and the hit no registers */
};

bool evaluate_steps(struct evaluation *evaluation, const struct step *step);

/* Returns whether the call passes. */
static inline bool evaluate(struct evaluation *evaluation, const struct step *step)
{
	return step->operation == OP_PASS || evaluate_steps(evaluation, step);
}
