/* What a hit needs to know of a branch that leaves a function; see arch/exits.h. A route is the instruction itself. */
#pragma once

#include "decode.h"

static inline uint64_t route_register(struct frame *frame, unsigned reg)
{
	return reg == ZR ? 0 : *frame_x(frame, reg);
}

/* The conditions come in pairs, of which the second is the opposite. The last two always hold. */
static inline bool condition_holds(uint64_t flags, unsigned condition)
{
	bool negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1, overflow = flags >> 28 & 1;
	bool at_least = negative == overflow;
	unsigned holding = zero | carry << 1 | negative << 2 | overflow << 3 | (carry && !zero) << 4 | at_least << 5 |
			   (at_least && !zero) << 6;

	return condition >= 14 || (holding >> condition / 2 & 1) != condition % 2;
}

static inline bool frame_takes_route(struct frame *frame, uint64_t route)
{
	struct insn insn;
	uint64_t value;

	insn.word = route;
	if (insn_is(&insn, 0xff000000, 0x54000000))
		return condition_holds(frame->flags, insn_bits(&insn, 3, 0));
	if (!insn_is(&insn, 0x7c000000, 0x34000000))
		return true;
	value = route_register(frame, insn_rd(&insn));
	if (insn_bits(&insn, 25, 25)) /* tbz, tbnz */
		value &= UINT64_C(1) << (insn_bits(&insn, 31, 31) << 5 | insn_bits(&insn, 23, 19));
	else if (!insn_bits(&insn, 31, 31))
		value = (uint32_t)value;
	return !!value == insn_bits(&insn, 24, 24);
}

static inline uintptr_t frame_route_target(struct frame *frame, uint64_t route)
{
	struct insn insn;

	insn.word = route;
	return insn_authenticates(&insn) ? 0 : route_register(frame, insn_rn(&insn));
}
