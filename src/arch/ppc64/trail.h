/*
 * Follows a function's return address through LR, the integer registers and its save slot in the caller's frame. It is
 * in plain sight here, so a function that looks at it differs from one that only saves it by what it does next.
 */
#pragma once

#include "decode.h"

#define ARGUMENTS (GPR(R11) - GPR(R3))
#define DEPTH_UNKNOWN INT32_MIN

struct trail {
	uint32_t holders;     /* the registers that hold it */
	uint32_t unspent;     /* those of them that were not yet saved or moved to LR */
	uint32_t copies;      /* those of them that were not loaded from the slot */
	uint32_t frames;      /* the registers, but for r1, that hold the caller's stack pointer */
	int32_t depth;	      /* how far r1 is below that */
	uint32_t bases;	      /* the registers, but for r1, that point at this frame's back chain */
	int32_t base_depth;   /* how far those are below the caller's stack pointer */
	int32_t variables[2]; /* the places that hold one of `bases` and one of `frames`, or 0 */
	uint32_t constant_in; /* the register, if any, that lis and ori have given `constant` */
	int32_t constant;
	bool in_lr, in_slot;
};

#define TRAIL_AT_ENTRY ((struct trail){.in_lr = true})

/*
 * Steps over an instruction, and over the callee if it is a call. `row` may be NULL. Returns whether the instruction
 * does more with the return address than to save it, restore it or return.
 */
bool trail_step(struct trail *state, const struct insn *insn, const struct cfa_row *row);
