/* What a hit needs to know of a jump that leaves a function; see arch/exits.h. */
#pragma once

#include "decode.h"

union route {
	uint64_t word;
	struct {
		uint8_t condition; /* 1 + that of a jcc, or 0 */
		uint8_t base, index;
		uint8_t shift : 2;
		bool is_memory : 1, is_known : 1;
		int32_t displacement;
	};
};

/* The conditions come in pairs, of which the second is the opposite. */
static inline bool frame_takes_route(const struct frame *frame, uint64_t word)
{
	unsigned condition = (union route){word}.condition - 1U;
	bool carry = frame->flags & 1, parity = frame->flags >> 2 & 1, zero = frame->flags >> 6 & 1;
	bool sign = frame->flags >> 7 & 1, overflow = frame->flags >> 11 & 1, less = sign != overflow;
	unsigned holding = overflow | carry << 1 | zero << 2 | (carry || zero) << 3 | sign << 4 | parity << 5 |
			   less << 6 | (less || zero) << 7;

	return condition > 15 || (holding >> condition / 2 & 1) != condition % 2;
}

static inline uint64_t route_register(struct frame *frame, unsigned reg)
{
	static const uint8_t offsets[] = {F_RAX, F_RCX, F_RDX, F_RBX, 0,     F_RBP, F_RSI, F_RDI,
					  F_R8,	 F_R9,	F_R10, F_R11, F_R12, F_R13, F_R14, F_R15};

	if (reg == RSP)
		return (uintptr_t)frame_top(frame);
	return reg < sizeof offsets ? *(const uint64_t *)((const char *)frame + offsets[reg]) : 0;
}

static inline uintptr_t frame_route_target(struct frame *frame, uint64_t word)
{
	union route route = {word};
	uintptr_t value = route_register(frame, route.base) + (route_register(frame, route.index) << route.shift) +
			  route.displacement;

	if (!route.is_known)
		return 0;
	return route.is_memory ? *(const uintptr_t *)value : value;
}
