/* Holds Capstone's reading of an A64 instruction against decode()'s, and lists what Capstone lacks. */
#include "arch/common/disassembler.h"

#include <stdio.h>

#include "arch/common/disassembler_parts.h"
#include "base/util.h"
#include "decode.h"

/* Allocated encoding groups of which Capstone 4 lacks some or all. Nothing in them branches or refers to the pc. */
static const struct {
	uint32_t mask, value;
} newer_groups[] = {
	{0x1e000000, 0x04000000}, /* SVE */
	{0x9e000000, 0x80000000}, /* SME */
	{0x8e000000, 0x0e000000}, /* SIMD and floating point: half precision, dot products, bfloat16, matrices */
	{0xff000000, 0x9e000000}, /* their conversions from and to 64-bit integers */
	{0xff000000, 0xce000000}, /* SHA-3, SHA-512, SM3, SM4 */
	{0x3f000000, 0x08000000}, /* LSE's compare-and-swap; limited ordering regions */
	{0x3b200c00, 0x38200000}, /* LSE's other atomics; ldapr; 64-byte loads and stores */
	{0xbf200000, 0x19200000}, /* 128-bit atomics */
	{0x3f200400, 0x19000000}, /* ldapur, stlur, ldiapp, stilp */
	{0x3f200c00, 0x38000800}, /* ldtr, which Capstone rejects if it loads its own base */
	{0x3f200c00, 0x1d000800}, /* ldapur and stlur of vectors */
	{0xbfbffc00, 0x0d018400}, /* ldap1, stl1 */
	{0x3b200c00, 0x19000400}, /* memory copy and set */
	{0xffffec00, 0xd91f0c00}, /* stores to the guarded control stack */
	{0xff200400, 0xf8200400}, /* PAC: ldraa, ldrab */
	{0x7ffe0000, 0x5ac00000}, /* one source: PAC's signing, authenticating and stripping; abs, cnt, ctz */
	{0x5fe08000, 0x1ac00000}, /* two sources: pacga; MTE's irg, gmi and subp; minimum and maximum */
	{0x7ff00000, 0x11c00000}, /* minimum and maximum with a constant */
	{0xbfc0c000, 0x91800000}, /* MTE: addg, subg */
	{0xff200000, 0xd9200000}, /* MTE: loads and stores of tags */
	{0xffc00000, 0x69000000}, /* MTE: stgp */
	{0xfec00000, 0x68800000}, /* MTE: stgp, indexed */
	{0xffe07c10, 0xba000400}, /* rmif */
	{0xffffbc1f, 0x3a00080d}, /* setf8, setf16 */
	{0xff800000, 0xd5000000}, /* system: hints, barriers, smstart, moves of system registers */
};

static bool is_newer_instruction(const struct insn *insn)
{
	/* decode() matches each kind of branch and trap by itself. */
	if (insn->flow != FLOW_NEXT)
		return insn->flow != FLOW_UNKNOWN;
	for (size_t i = 0; i < COUNT_OF(newer_groups); i++)
		if (insn_is(insn, newer_groups[i].mask, newer_groups[i].value))
			return true;
	return false;
}

static struct reading our_reading(const struct insn *insn)
{
	if (insn_jumps(insn) || insn->flow == FLOW_CALL)
		return (struct reading){INSN_SIZE, PC_DIRECT_BRANCH, insn->target};
	if (insn_is_address(insn) || insn_is_literal(insn))
		return (struct reading){INSN_SIZE, PC_OPERAND, insn->target};
	if (insn->flow == FLOW_NEXT || insn->flow == FLOW_STOP)
		return (struct reading){INSN_SIZE, PC_UNUSED};
	return (struct reading){INSN_SIZE, PC_INDIRECT_BRANCH};
}

/* Whether the mnemonic, less any condition, is in a list that ends with NULL. */
static bool is_named(const cs_insn *insn, const char *const *names)
{
	size_t length = strcspn(insn->mnemonic, ".");

	for (; *names; names++)
		if (strncmp(insn->mnemonic, *names, length) == 0 && !(*names)[length])
			return true;
	return false;
}

static bool has_memory_operand(const cs_arm64 *arm64)
{
	for (size_t i = 0; i < arm64->op_count; i++)
		if (arm64->operands[i].type == ARM64_OP_MEM)
			return true;
	return false;
}

/* By mnemonic, since Capstone 4 and 5 differ in their instructions' numbers and groups. */
static struct reading capstones_reading(const cs_insn *insn)
{
	static const char *const direct[] = {"b", "bc", "bl", "cbz", "cbnz", "tbz", "tbnz", NULL};
	static const char *const indirect[] = {"br",	"braa",	 "brab",   "braaz",  "brabz", "blr",
					       "blraa", "blrab", "blraaz", "blrabz", "ret",   "retaa",
					       "retab", "eret",	 "eretaa", "eretab", "drps",  NULL};
	static const char *const addressing[] = {"adr", "adrp", "ldr", "ldrsw", "prfm", NULL};
	const cs_arm64 *arm64 = &insn->detail->arm64;
	const cs_arm64_op *last = &arm64->operands[MAX(arm64->op_count, 1) - 1];

	if (is_named(insn, direct))
		return (struct reading){insn->size, PC_DIRECT_BRANCH, last->imm};
	if (is_named(insn, indirect))
		return (struct reading){insn->size, PC_INDIRECT_BRANCH};
	if (is_named(insn, addressing) && last->type == ARM64_OP_IMM && !has_memory_operand(arm64))
		return (struct reading){insn->size, PC_OPERAND, last->imm};
	return (struct reading){insn->size, PC_UNUSED};
}

struct second_opinion read_twice(struct code_view code)
{
	const cs_insn *second;
	struct insn insn;

	if (!decode(code, 0, &insn))
		return (struct second_opinion){0};
	second = disassemble(code.bytes, code.size, code.address);
	if (!second)
		return (struct second_opinion){INSN_SIZE, is_newer_instruction(&insn)};
	return (struct second_opinion){INSN_SIZE, true,
				       compare_readings(our_reading(&insn), capstones_reading(second))};
}

size_t instruction_length(struct code_view code)
{
	return code.size < INSN_SIZE ? 0 : INSN_SIZE;
}

size_t format_as_data(struct code_view code, char *text, size_t size)
{
	struct insn insn;

	if (!decode(code, 0, &insn))
		return format_bytes(code.bytes, code.size, text, size);
	snprintf(text, size, ".inst 0x%08x", insn.word);
	return INSN_SIZE;
}
