/* What an instruction does to the result registers: x0, x1 and v0 to v3, from bit 0 on. */
#include <sys/auxv.h>

#include "arch/common/disassembler.h"
#include "arch/keeper.h"
#include "base/util.h"
#include "decode.h"

#define GENERAL_RESULTS (BIT_OF(X0) | BIT_OF(X1))
#define FIRST_VECTOR_BIT 2
#define VECTOR_RESULTS 4
#define LARGEST_ACCESS 32
#define FLOAT_RESULTS ((BIT_OF(VECTOR_RESULTS) - 1) << FIRST_VECTOR_BIT)
#define STUB_BYTES 16 /* as far as its add, past a landing pad */

const struct result_registers arch_result_registers = {GENERAL_RESULTS | FLOAT_RESULTS,
						       BIT_OF(X0) | BIT_OF(FIRST_VECTOR_BIT), FLOAT_RESULTS};

bool arch_has_unkept_registers(void)
{
	return getauxval(AT_HWCAP) & HWCAP_SVE;
}

static uint32_t bit_of(unsigned reg)
{
	static const unsigned views[] = {ARM64_REG_B0, ARM64_REG_H0, ARM64_REG_S0,
					 ARM64_REG_D0, ARM64_REG_Q0, ARM64_REG_V0};

	for (size_t i = 0; i < COUNT_OF(views); i++)
		if (reg - views[i] < VECTOR_RESULTS)
			return BIT_OF(FIRST_VECTOR_BIT + reg - views[i]);
	if (reg == ARM64_REG_X0 || reg == ARM64_REG_W0)
		return BIT_OF(X0);
	return reg == ARM64_REG_X1 || reg == ARM64_REG_W1 ? BIT_OF(X1) : 0;
}

/* Capstone's flags for an operand's access have gaps, so its place and the mnemonic decide. */
static void read_registers(const cs_insn *insn, struct step *step)
{
	const cs_arm64 *arm = &insn->detail->arm64;
	bool only_reads = starts_with(insn->mnemonic, "st") || strstr(insn->mnemonic, "cmp");

	for (size_t i = 0; i < arm->op_count; i++) {
		uint32_t bit = arm->operands[i].type == ARM64_OP_REG ? bit_of(arm->operands[i].reg) : 0;

		if (!only_reads && (!i || starts_with(insn->mnemonic, "ld")))
			step->sets |= bit;
		else
			step->reads |= bit;
	}
}

static void read_stack_use(const struct insn *insn, struct step *step)
{
	bool adds = insn_is(insn, 0xffc00000, 0x91000000) && insn_rd(insn) != SP;
	unsigned base = insn->access.count ? insn->access.base : adds ? insn_rn(insn) : X0;

	if (base != SP && base != X29)
		return;
	step->base = (int)base;
	step->offset = adds ? (int32_t)insn_bits(insn, 21, 10) : insn->access.offset;
	step->size = adds ? 0 : MIN(insn->access.size * insn->access.count, LARGEST_ACCESS);
}

bool arch_read_step(struct code_view code, size_t offset, struct step *step)
{
	static const uint8_t flows[] = {
		[FLOW_JUMP] = STEP_JUMP,
		[FLOW_BRANCH] = STEP_JUMP,
		[FLOW_CALL] = STEP_CALL,
		[FLOW_JUMP_INDIRECT] = STEP_JUMP_INDIRECT,
		[FLOW_CALL_INDIRECT] = STEP_UNKNOWN,
		[FLOW_RETURN] = STEP_RETURN,
		[FLOW_UNKNOWN] = STEP_UNKNOWN,
	};
	const cs_insn *second;
	struct insn insn;

	if (!decode(code, offset, &insn))
		return false;
	*step = (struct step){INSN_SIZE,
			      flows[insn.flow],
			      insn.target,
			      insn.reads & GENERAL_RESULTS,
			      .sets = insn.writes & GENERAL_RESULTS,
			      .base = -1};
	step->falls_through = insn_falls_through(&insn);
	step->is_idle = insn_is(&insn, 0xfffff01f, HINT(0));
	second = insn.plain || step->is_idle ? NULL : disassemble(code.bytes + offset, INSN_SIZE, insn.address);
	if (second)
		read_registers(second, step);
	step->writes = second || insn.plain || step->is_idle ? step->sets : UINT32_MAX;
	if (insn_is_syscall(&insn))
		step->writes |= BIT_OF(X0);
	step->uses_unkept = insn_is(&insn, 0x1e000000, 0x04000000); /* SVE */
	read_stack_use(&insn, step);
	return true;
}

struct slot_search {
	uintptr_t last, slot;
};

static void note_slot(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct slot_search *search = context;

	(void)source;
	if (taken && target == search->last)
		search->slot = target;
	search->last = target;
}

/* A stub loads from the slot, and then leaves its address in x16, for the loader. */
uintptr_t arch_import_slot(struct code_view callee)
{
	struct slot_search search = {0};

	callee.size = MIN(callee.size, STUB_BYTES);
	arch_scan_mentions(callee, note_slot, &search);
	return search.slot;
}
