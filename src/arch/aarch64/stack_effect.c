#include "arch/stack_effect.h"

#include "arch/common/step_flow.h"
#include "decode.h"

#define MOV_SP_X29 0x910003bf
#define ADD_SP_REGISTER_MASK 0xbfe003ff /* or sub */
#define ADD_SP_REGISTER 0x8b2003ff

bool arch_stack_effect(struct code_view code, struct stack_effect *effect)
{
	struct insn insn;

	if (!decode(code, 0, &insn))
		return false;
	*effect = (struct stack_effect){insn.target, insn.sp_change, INSN_SIZE, step_flow_of(&insn)};
	if (insn.word == MOV_SP_X29)
		effect->sp = SP_FROM_FP;
	else if (!insn.sp_change &&
		 ((insn.plain && insn.writes & BIT_OF(SP)) || insn_is(&insn, ADD_SP_REGISTER_MASK, ADD_SP_REGISTER)))
		effect->sp = SP_LOST;
	for (size_t i = 0; insn.access.base == SP && insn.access.size == sizeof(uint64_t) && i < insn.access.count;
	     i++) {
		enum kept_register kept = insn.access.data[i] == X29 ? KEPT_FP : KEPT_RETURN;

		if (insn.access.data[i] != X29 && insn.access.data[i] != X30)
			continue;
		effect->kept[kept].is_loaded = insn.access.loads;
		effect->kept[kept].is_stored = !insn.access.loads;
		effect->kept[kept].offset = insn.access.offset + (int32_t)(i * sizeof(uint64_t));
	}
	return true;
}
