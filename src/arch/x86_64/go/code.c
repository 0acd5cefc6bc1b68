/* Finds the places for a Go function's sites. */
#include "arch/go.h"
#include "base/util.h"
#include "opcodes.h"

#define CHECK_INSTRUCTIONS_MAX 8
#define BELOW_OR_EQUAL 6
#define OP_X87 0xd8
#define OP_0F_EMMS 0x77

/* cmp 16(%r14),%rsp. A large frame has r12 for rsp, and code for the system stack has 24 for 16. */
static bool compares_with_guard(const struct insn *insn)
{
	static const char forms[][4] = {"\x49\x3b\x66\x10", "\x4d\x3b\x66\x10", "\x49\x3b\x66\x18", "\x4d\x3b\x66\x18"};

	for (size_t i = 0; insn->length == sizeof *forms && i < COUNT_OF(forms); i++)
		if (memcmp(insn->bytes, forms[i], sizeof *forms) == 0)
			return true;
	return false;
}

size_t arch_go_stack_check(struct code_view function)
{
	bool has_compared = false;
	struct insn insn;

	for (size_t at = 0, count = 0;
	     count < CHECK_INSTRUCTIONS_MAX && decode(function, at, &insn) && insn.flow <= FLOW_BRANCH; count++) {
		at += insn.length;
		if (has_compared)
			return insn.flow == FLOW_BRANCH && insn_condition(&insn) == BELOW_OR_EQUAL ? at : 0;
		has_compared = compares_with_guard(&insn);
	}
	return 0;
}

size_t arch_go_roomier_before(struct code_view function, size_t offset)
{
	struct insn insn = {0};

	for (size_t at = 0; at < offset; at += insn.length)
		if (!decode(function, at, &insn))
			return 0;
	return insn.flow == FLOW_NEXT && insn.length > 1 ? insn.length : 0;
}

bool arch_go_splits_sequence(struct code_view function, size_t offset)
{
	(void)function;
	(void)offset;
	return false;
}

static bool has_prefix(const struct insn *insn, uint8_t prefix)
{
	return memchr(insn->bytes, prefix, insn->opcode_at);
}

/* Code that computes with MMX also moves values in or out, and ends with emms. With other prefixes these are SSE's. */
static bool uses_x87_or_mmx(const struct insn *insn)
{
	bool is_scalar = has_prefix(insn, PREFIX_REPNE) || has_prefix(insn, PREFIX_REP);

	if (insn->map == MAP_ONE_BYTE)
		return (insn->opcode & ~REGISTER_BITS) == OP_X87;
	if (insn->map != MAP_0F || insn->vex)
		return false;
	switch (insn->opcode) {
	case OP_0F_MOVD_LOAD:
	case OP_0F_MOVDQ_LOAD:
	case OP_0F_MOVD_STORE:
	case OP_0F_MOVDQ_STORE:
	case OP_0F_EMMS:
		return !is_scalar && !has_prefix(insn, PREFIX_OPERAND_SIZE);
	case OP_0F_MOVQ_STORE: /* movdq2q and movq2dq */
		return is_scalar;
	default:
		return false;
	}
}

bool arch_go_holds_scratch(struct code_view function)
{
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += insn.length)
		if (uses_x87_or_mmx(&insn))
			return true;
	return false;
}
