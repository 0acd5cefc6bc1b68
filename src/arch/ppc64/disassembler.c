/* Holds Capstone's reading of a Power instruction against decode()'s, and lists what Capstone lacks. */
#include "arch/common/disassembler.h"

#include <stdio.h>

#include "arch/common/disassembler_parts.h"
#include "base/util.h"
#include "decode.h"

/* Primary opcodes that hold only computations, loads and stores, and of which Capstone 4 lacks some or all. */
enum {
	OP_VECTOR = 4,
	OP_VECTOR_PAIR = 6,
	OP_LQ = 56,
	OP_LOAD_SCALAR = 57,
	OP_DECIMAL_AND_MATRIX = 59,
	OP_VSX = 60,
	OP_VSX_MEMORY = 61,
	OP_FLOAT = 63,
};

/* Extended opcodes of OP_X that Capstone 4 lacks in some form, and for which decode() has no roles. */
/* clang-format off */
static const uint16_t newer_x_opcodes[] = {
	51, 115, 179, 211, 243, 307, 403, 435,			/* moves from and to vector-scalar registers */
	12, 76, 524, 781, 813, 140, 652, 909, 941,		/* loads and stores of their scalars */
	268, 269, 301, 333, 364, 812, 876,			/* lxvx, lxvl, lxvll, lxvpx, lxvwsx, lxvh8x, lxvb16x */
	396, 397, 429, 461, 940, 1004,				/* the same for stores */
	13, 45, 77, 109, 141, 173, 205, 237,			/* lxvr*x, stxvr*x */
	177,							/* moves of matrix accumulators */
	520, 522, 552, 616, 648, 650, 712, 714, 744, 746, 778,	/* additions and subtractions with OE */
	745, 747, 905, 907, 937, 939, 969, 971, 1001, 1003,	/* multiplications and divisions with OE */
	170, 576, 192, 224, 59, 571, 755,			/* addex, mcrxrx, cmprb, cmpeqb, cnt*zdm, darn */
	74, 282, 314,						/* addg6s, cdtbcd, cbcdtd */
	276, 182, 582, 614, 710, 742,				/* lqarx, stqcx., and the atomic loads and stores */
	654, 686, 718, 750, 782, 814, 846, 878, 910,		/* transactions */
	774, 838, 902,						/* copy, cpabort, paste. */
	22, 30, 86, 342, 374, 822,				/* icbt, wait, dcbf, and the hints about streams */
	302, 430,						/* mfbhrbe, clrbhrb */
};
/* clang-format on */

static bool is_newer_x_instruction(const struct insn *insn)
{
	for (size_t i = 0; i < COUNT_OF(newer_x_opcodes); i++)
		if (insn_is(insn, OP_X, newer_x_opcodes[i]))
			return true;
	return false;
}

/* Only loads and stores may be pc-relative, and the rest of each kind of prefix has reserved bits. */
static bool has_allocated_prefix(const struct insn *insn)
{
	static const struct {
		uint32_t mask, value;
	} prefixes[] = {
		{0xffec0000, 0x04000000}, /* loads and stores of their own */
		{0xffec0000, 0x06000000}, /* ordinary loads and stores, and addi, with a longer displacement */
		{0xffff0000, 0x05000000}, /* vector splats, blends and permutations */
		{0xffff0000, 0x07900000}, /* masked matrix operations */
		{0xffffffff, 0x07000000}, /* pnop */
	};

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if ((insn->prefix & prefixes[i].mask) == prefixes[i].value)
			return true;
	return false;
}

static bool is_newer_instruction(const struct insn *insn)
{
	enum { SCV_LEVEL_BITS = 0xfe0, WORD_SCV = 0x44000001, STD_FORM_BITS = 3, FORM_STQ = 2 };

	/* decode() knows all that these do. Among them are addpcis and bctar. */
	if (!insn->prefix && insn->touch != TOUCH_MORE)
		return true;
	switch (insn_opcode(insn)) {
	case OP_PREFIX:
		return has_allocated_prefix(insn);
	case OP_SC:
		return (insn->word & ~SCV_LEVEL_BITS) == WORD_SCV;
	case OP_X:
		return is_newer_x_instruction(insn);
	case OP_STD:
		return (insn->word & STD_FORM_BITS) == FORM_STQ;
	case OP_VECTOR:
	case OP_VECTOR_PAIR:
	case OP_LQ:
	case OP_LOAD_SCALAR:
	case OP_DECIMAL_AND_MATRIX:
	case OP_VSX:
	case OP_VSX_MEMORY:
	case OP_FLOAT:
		return true;
	default:
		return false;
	}
}

static struct reading our_reading(const struct insn *insn)
{
	if (insn->flow == FLOW_DIRECT)
		return (struct reading){insn->length, PC_DIRECT_BRANCH, insn_target(insn)};
	if (insn->flow == FLOW_INDIRECT)
		return (struct reading){insn->length, PC_INDIRECT_BRANCH};
	if (insn_is_addpcis(insn) || insn_is_relative(insn))
		return (struct reading){insn->length, PC_OPERAND, insn_target(insn)};
	return (struct reading){insn->length, PC_UNUSED};
}

static bool mnemonic_starts(const cs_insn *insn, const char *start)
{
	return strncmp(insn->mnemonic, start, strlen(start)) == 0;
}

/* By mnemonic, since Capstone leaves many branches out of its groups. */
static bool is_branch(const cs_insn *insn)
{
	return mnemonic_starts(insn, "b") && !mnemonic_starts(insn, "bcd") && !mnemonic_starts(insn, "bperm") &&
	       !mnemonic_starts(insn, "br");
}

/* Its mnemonic then ends with an `a`, before any hint. */
static bool is_absolute(const cs_insn *branch)
{
	return branch->mnemonic[strcspn(branch->mnemonic, "+-") - 1] == 'a';
}

static struct reading capstones_reading(const cs_insn *insn)
{
	const cs_ppc *ppc = &insn->detail->ppc;
	const cs_ppc_op *last = &ppc->operands[MAX(ppc->op_count, 1) - 1];
	bool has_constant = ppc->op_count && last->type == PPC_OP_IMM;
	int64_t constant = has_constant ? last->imm : 0;

	if (mnemonic_starts(insn, "addpcis") || mnemonic_starts(insn, "lnia"))
		return (struct reading){insn->size, PC_OPERAND, insn->address + insn->size + (int16_t)constant * 65536};
	if (!is_branch(insn))
		return (struct reading){insn->size, PC_UNUSED};
	if (strstr(insn->mnemonic, "lr") || strstr(insn->mnemonic, "ctr") || strstr(insn->mnemonic, "tar"))
		return (struct reading){insn->size, PC_INDIRECT_BRANCH};
	/* A displacement of 0 is left out. */
	if (!has_constant && !is_absolute(insn))
		return (struct reading){insn->size, PC_DIRECT_BRANCH, insn->address};
	return (struct reading){insn->size, PC_DIRECT_BRANCH, constant};
}

struct second_opinion read_twice(struct code_view code)
{
	const cs_insn *second;
	struct insn insn;

	if (!decode(code, 0, &insn))
		return (struct second_opinion){0};
	second = disassemble(code.bytes, code.size, code.address);
	if (!second)
		return (struct second_opinion){insn.length, is_newer_instruction(&insn)};
	return (struct second_opinion){insn.length, true,
				       compare_readings(our_reading(&insn), capstones_reading(second))};
}

size_t instruction_length(struct code_view code)
{
	struct insn insn;

	return decode(code, 0, &insn) ? insn.length : 0;
}

size_t format_as_data(struct code_view code, char *text, size_t size)
{
	struct insn insn;

	if (code.size < sizeof insn.word)
		return format_bytes(code.bytes, code.size, text, size);
	if (decode(code, 0, &insn) && insn.prefix) {
		snprintf(text, size, ".long 0x%08x, 0x%08x", insn.prefix, insn.word);
		return insn.length;
	}
	snprintf(text, size, ".long 0x%08x", word_at(code, 0));
	return sizeof insn.word;
}
