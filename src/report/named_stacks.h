/* Names the frames that an agent has stored, and makes stacks of them in `reporter->profile`. */
#pragma once

#include "report/stored_stacks.h"

/* A stored stack, with the probed function as its innermost frame. */
uint32_t named_stack(struct reporter *reporter, const struct stored_stack *stack);

/* The same, from its id. Returns 0 if that is no stack's. */
uint32_t named_stack_of_id(struct reporter *reporter, const struct channel *channel, shared_offset id);

/* The parts of that. Each puts on top of `callers`: all the frames of one return address, or a probed function. */
uint32_t named_stack_add_frame(struct reporter *reporter, uint32_t callers, struct stack_frame frame);
uint32_t named_stack_add_function(struct reporter *reporter, uint32_t callers, uint32_t function);
