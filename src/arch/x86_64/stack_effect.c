#include "arch/stack_effect.h"

#include "arch/common/step_flow.h"
#include "opcodes.h"

#define WORD 8
#define REX_WIDE 8
#define MODRM_REGISTERS 3

static void note_push_or_pop(const struct insn *insn, struct stack_effect *effect)
{
	bool pops = insn_is_with_register(insn, OP_POP);
	bool is_fp = (insn->opcode & REGISTER_BITS) == RBP && !(insn->rex & REX_BIT_B);

	effect->amount = pops ? WORD : -WORD;
	effect->kept[KEPT_FP].is_loaded = is_fp && pops;
	effect->kept[KEPT_FP].is_stored = is_fp && !pops;
	effect->kept[KEPT_FP].offset = pops ? 0 : -WORD;
}

/* Compilers write rsp only by these. */
static void note_arithmetic(const struct insn *insn, struct stack_effect *effect)
{
	uint8_t modrm = insn->bytes[insn->modrm_at];
	bool rm_is_sp = modrm >> 6 == MODRM_REGISTERS && (modrm & REGISTER_BITS) == RSP && !(insn->rex & REX_BIT_B);
	bool reg_is_sp = insn_extension(insn) == RSP && !(insn->rex & REX_BIT_R);
	struct memory_operand memory;

	if (rm_is_sp && (insn_is(insn, OP_ALU_IMM) || insn_is(insn, OP_ALU_IMM8))) {
		effect->amount =
			(int32_t)(insn_extension(insn) == ALU_SUB ? -insn_immediate(insn) : insn_immediate(insn));
		effect->sp = insn_extension(insn) == ALU_SUB || insn_extension(insn) == ALU_ADD ? SP_ADDS : SP_LOST;
	} else if (rm_is_sp && insn_is(insn, OP_MOV_STORE)) {
		effect->sp = insn_extension(insn) == RBP && !(insn->rex & REX_BIT_R) ? SP_FROM_FP : SP_LOST;
	} else if (reg_is_sp && insn_is(insn, OP_LEA) && insn_memory(insn, &memory)) {
		effect->amount = memory.displacement;
		effect->sp = memory.indexed	  ? SP_LOST
			     : memory.base == RBP ? SP_FROM_FP
			     : memory.base == RSP ? SP_ADDS
						  : SP_LOST;
	} else if ((rm_is_sp && insn_is_alu(insn) && insn->opcode / ALU_ROW != ALU_CMP) ||
		   (reg_is_sp && insn_is(insn, OP_MOV_LOAD))) {
		effect->sp = SP_LOST;
	}
}

bool arch_stack_effect(struct code_view code, struct stack_effect *effect)
{
	struct insn insn;

	if (!decode(code, 0, &insn))
		return false;
	*effect = (struct stack_effect){.length = insn.length, .flow = step_flow_of(&insn)};
	if (effect->flow == STEP_BRANCHES || effect->flow == STEP_JUMPS)
		effect->target = insn_target(&insn);
	if (insn.map != MAP_ONE_BYTE || insn.vex)
		return true;
	if (insn_is_with_register(&insn, OP_PUSH) || insn_is_with_register(&insn, OP_POP)) {
		note_push_or_pop(&insn, effect);
	} else if (insn_is(&insn, OP_PUSH_IMM) || insn_is(&insn, OP_PUSH_IMM8) ||
		   (insn_is(&insn, OP_GROUP5) && insn_extension(&insn) == GROUP5_PUSH)) {
		effect->amount = -WORD;
	} else if (insn_is(&insn, OP_LEAVE)) {
		effect->sp = SP_FROM_FP;
		effect->amount = WORD;
		effect->kept[KEPT_FP].is_loaded = true;
	} else if (insn.modrm_at && insn.rex & REX_WIDE) {
		note_arithmetic(&insn, effect);
	}
	return true;
}
