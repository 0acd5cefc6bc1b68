/* What a hit needs to know of a branch that leaves a function; see arch/exits.h. A route is the instruction itself. */
#pragma once

#include "decode.h"

#define BO_IF_CTR_ZERO 2

static inline bool frame_takes_route(const struct frame *frame, uint64_t route)
{
	struct insn insn;
	unsigned options;

	insn.prefix = 0;
	insn.word = route;
	options = insn_opcode(&insn) == OP_B ? BO_ALWAYS : insn_rt(&insn);
	return (options & BO_KEEPS_CTR || (frame->ctr == 1) == !!(options & BO_IF_CTR_ZERO)) &&
	       (options & BO_ANY_CR || (frame->cr >> (31 - insn_ra(&insn)) & 1) == !!(options & BO_IF_SET));
}

static inline uintptr_t frame_route_target(const struct frame *frame, uint64_t route)
{
	struct insn insn;

	insn.prefix = 0;
	insn.word = route;
	return insn_is(&insn, OP_XL, XL_BCCTR) ? frame->ctr : 0;
}
