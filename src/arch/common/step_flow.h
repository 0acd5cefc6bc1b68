/* For the back ends whose decode.h tells calls, jumps and returns apart. */
#pragma once

#include "arch/stack_effect.h"
#include "decode.h"

static inline enum step_flow step_flow_of(const struct insn *insn)
{
	if (insn_calls(insn))
		return STEP_CALLS;
	if (insn_falls_through(insn))
		return insn->flow == FLOW_NEXT ? STEP_ON : STEP_BRANCHES;
	return insn->flow == FLOW_JUMP ? STEP_JUMPS : insn->flow == FLOW_RETURN ? STEP_RETURNS : STEP_ENDS;
}
