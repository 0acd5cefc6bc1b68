/* What an instruction does to the result registers: rax, rdx, xmm0 and xmm1, from bit 0 on. */
#include "arch/keeper.h"
#include "base/util.h"
#include "disassembler.h"
#include "opcodes.h"

#define DWARF_RBP 6

enum { IN_RAX = 1, IN_RDX = 2, IN_XMM0 = 4, IN_XMM1 = 8 };

const struct result_registers arch_result_registers = {IN_RDX | IN_XMM0 | IN_XMM1, IN_RAX | IN_XMM0, IN_XMM0 | IN_XMM1};

static uint32_t bit_of(unsigned reg)
{
	static const uint8_t bits[X86_REG_ENDING] = {
		[X86_REG_AL] = IN_RAX,	  [X86_REG_AH] = IN_RAX,    [X86_REG_AX] = IN_RAX,    [X86_REG_EAX] = IN_RAX,
		[X86_REG_RAX] = IN_RAX,	  [X86_REG_DL] = IN_RDX,    [X86_REG_DH] = IN_RDX,    [X86_REG_DX] = IN_RDX,
		[X86_REG_EDX] = IN_RDX,	  [X86_REG_RDX] = IN_RDX,   [X86_REG_XMM0] = IN_XMM0, [X86_REG_YMM0] = IN_XMM0,
		[X86_REG_ZMM0] = IN_XMM0, [X86_REG_XMM1] = IN_XMM1, [X86_REG_YMM1] = IN_XMM1, [X86_REG_ZMM1] = IN_XMM1,
	};

	return reg < COUNT_OF(bits) ? bits[reg] : 0;
}

static bool only_reads(const cs_insn *insn)
{
	static const unsigned ids[] = {X86_INS_CMP, X86_INS_TEST, X86_INS_PUSH, X86_INS_BT, X86_INS_JMP, X86_INS_PTEST};

	for (size_t i = 0; i < COUNT_OF(ids); i++)
		if (insn->id == ids[i])
			return true;
	return strstr(insn->mnemonic, "comis");
}

/* Whether the instruction has no use for what its first operand held. */
static bool overwrites(const cs_insn *insn)
{
	const cs_x86_op *operands = insn->detail->x86.operands;

	if (strstr(insn->mnemonic, "xor") && operands[1].type == X86_OP_REG && operands[0].reg == operands[1].reg)
		return true;
	return starts_with(insn->mnemonic, "mov") || starts_with(insn->mnemonic, "vmov") ||
	       starts_with(insn->mnemonic, "cvt") || insn->id == X86_INS_LEA || insn->id == X86_INS_POP;
}

/* Capstone's flags for an operand's access have gaps, so the first operand counts as written. */
static void read_registers(const cs_insn *insn, struct step *step)
{
	const cs_x86 *x86 = &insn->detail->x86;
	bool writes_more = strstr(insn->mnemonic, "xchg") || strstr(insn->mnemonic, "xadd") || insn->id == X86_INS_MULX;
	uint32_t addressing = 0;

	for (size_t i = 0; i < x86->op_count; i++) {
		const cs_x86_op *operand = &x86->operands[i];
		uint32_t bit = operand->type == X86_OP_REG ? bit_of(operand->reg) : 0;

		if (operand->type == X86_OP_MEM) {
			addressing |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
			step->size = operand->size;
		}
		step->reads |= bit | addressing;
		if ((!i && !only_reads(insn)) || writes_more)
			step->writes |= bit;
	}
	if (insn->id == X86_INS_SUB && x86->operands[0].type == X86_OP_REG && x86->operands[0].reg == X86_REG_RSP &&
	    x86->operands[1].type == X86_OP_IMM)
		step->reserves = MAX(x86->operands[1].imm, 0);
	if (overwrites(insn))
		step->reads &= ~step->writes | addressing;
	step->sets = insn->id == X86_INS_POP || writes_more ? 0 : step->writes;
	for (size_t i = 0; i < insn->detail->regs_write_count; i++)
		step->writes |= bit_of(insn->detail->regs_write[i]);
	if (strstr(insn->mnemonic, "cmpxchg") || insn->id == X86_INS_SYSCALL || insn->id == X86_INS_XBEGIN)
		step->writes |= IN_RAX | (strstr(insn->mnemonic, "xchg16b") ? IN_RDX : 0);
}

static bool is_frame_setup(const struct insn *insn)
{
	return (insn->length == 1 && (insn->opcode == (OP_PUSH | RBP) || insn->opcode == (OP_POP | RBP))) ||
	       (insn_is(insn, OP_MOV_STORE) && insn_rm_is_register(insn) && insn_extension(insn) == RSP);
}

bool arch_has_unkept_registers(void)
{
	return false;
}

bool arch_read_step(struct code_view code, size_t offset, struct step *step)
{
	static const uint8_t flows[] = {
		[FLOW_BRANCH] = STEP_JUMP,
		[FLOW_LOOP] = STEP_JUMP,
		[FLOW_JUMP] = STEP_JUMP,
		[FLOW_CALL] = STEP_CALL,
		[FLOW_CALL_INDIRECT] = STEP_UNKNOWN,
		[FLOW_JUMP_INDIRECT] = STEP_JUMP_INDIRECT,
		[FLOW_RETURN] = STEP_RETURN,
		[FLOW_FAR] = STEP_UNKNOWN,
	};
	struct memory_operand memory;
	const cs_insn *second;
	struct insn insn;

	if (!decode(code, offset, &insn))
		return false;
	*step = (struct step){insn.length, flows[insn.flow], insn_target(&insn), .base = -1};
	step->falls_through = insn_falls_through(&insn);
	step->is_idle = insn_is_nop(&insn) || insn_is_endbr(&insn) || is_frame_setup(&insn);
	if (step->is_idle)
		return true;
	second = disassemble(insn.bytes, insn.length, insn.address);
	if (second)
		read_registers(second, step);
	else
		step->writes = UINT32_MAX;
	if (insn_memory(&insn, &memory) && (memory.base == RSP || memory.base == RBP)) {
		step->base = memory.base == RSP ? ARCH_DWARF_SP : DWARF_RBP;
		step->offset = memory.displacement;
		step->size = memory.indexed || insn_is(&insn, OP_LEA) ? 0 : step->size;
	}
	return true;
}

uintptr_t arch_import_slot(struct code_view callee)
{
	struct memory_operand memory;
	struct insn insn;
	size_t at = decode(callee, 0, &insn) && insn_is_endbr(&insn) ? insn.length : 0;

	if (decode(callee, at, &insn) && insn.flow == FLOW_JUMP_INDIRECT && insn_memory(&insn, &memory) &&
	    memory.base == RIP)
		return insn_end(&insn) + memory.displacement;
	return 0;
}
