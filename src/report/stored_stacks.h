/* Reads the stacks that an agent has stored in a channel. */
#pragma once

#include "report/view.h"
#include "session/stacks.h"

/* Its numbers have been checked. What it points at is in the channel, and may still change. */
struct stored_stack {
	shared_offset id;
	uint32_t function; /* in the catalog */
	uint32_t depth;
	uint64_t *payload;
	const struct stack_frame *frames;
};

/* Returns false for 0, and for anything that is not a whole stack. */
bool stored_stack_read(const struct channel *channel, const struct catalog *catalog, shared_offset id,
		       struct stored_stack *stack);

/* Visits each stack of a tree once. */
typedef void stack_visitor(const struct gathering *gathering, const struct stored_stack *stack);
void stored_stacks_each(const struct gathering *gathering, shared_offset root, stack_visitor *visit);
