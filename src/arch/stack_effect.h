/* The seam for walking through code that has no unwind table: what one instruction does to the stack. */
#pragma once

#include "arch/arch.h"

enum step_flow { STEP_ON, STEP_BRANCHES, STEP_JUMPS, STEP_CALLS, STEP_RETURNS, STEP_ENDS /* or leads anywhere */ };
enum sp_effect { SP_ADDS, SP_FROM_FP, SP_LOST };
enum kept_register { KEPT_FP, KEPT_RETURN, KEPT_REGISTERS }; /* the second is a link register */

struct stack_effect {
	uintptr_t target;
	int32_t amount; /* added to the stack pointer, or to the frame pointer to give it */
	uint8_t length;
	uint8_t flow, sp;

	/* At an offset from the stack pointer as it was, or with SP_FROM_FP from the frame pointer. */
	struct {
		bool is_stored, is_loaded;
		int32_t offset;
	} kept[KEPT_REGISTERS];
};

/* Returns false if it is no instruction, or if the ABI chains every frame, so that none needs reading. */
bool arch_stack_effect(struct code_view code, struct stack_effect *effect);
