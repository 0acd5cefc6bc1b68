/* Holds Capstone's reading of an x86_64 instruction against decode()'s, and lists what Capstone lacks. */
#include "disassembler.h"

#include "arch/common/disassembler_parts.h"
#include "base/util.h"
#include "opcodes.h"

/* Opcodes with no VEX prefix, of which Capstone 4 lacks some or all forms. */
static const struct {
	uint8_t map, first, last;
} newer_opcodes[] = {
	{MAP_ONE_BYTE, 0x63, 0x63}, /* movsxd, which Capstone 5 rejects with a 32-bit address */
	{MAP_0F, 0x01, 0x01},	    /* rdpkru, serialize, xsusldtrk and their kin */
	{MAP_0F, 0x0d, 0x0d},	    /* prefetches */
	{MAP_0F, 0x18, 0x1f},	    /* hints that older processors take for nops: rdssp, cldemote, MPX */
	{MAP_0F, 0xae, 0xae},	    /* incssp, ptwrite, tpause, umwait */
	{MAP_0F, 0xc7, 0xc7},	    /* rdpid, senduipi */
	{MAP_0F38, 0xcf, 0xcf},	    /* GFNI */
	{MAP_0F38, 0xd8, 0xd8},	    /* Key Locker */
	{MAP_0F38, 0xdc, 0xdf},	    /* Key Locker */
	{MAP_0F38, 0xf5, 0xf6},	    /* wruss, wrss */
	{MAP_0F38, 0xf8, 0xfc},	    /* movdir64b, enqcmd, movdiri, encodekey, aadd */
	{MAP_0F3A, 0xce, 0xcf},	    /* GFNI */
};

/* Returns the VEX or EVEX prefix. No legacy prefix has one of their values. */
static const uint8_t *vector_prefix(const struct insn *insn)
{
	const uint8_t *prefix = insn->bytes;

	while (*prefix != PREFIX_VEX2 && *prefix != PREFIX_VEX3 && *prefix != PREFIX_EVEX)
		prefix++;
	return prefix;
}

/* In these maps nothing branches, and the map gives the layout. That is not so in the maps that APX adds. */
static bool is_in_vector_map(const struct insn *insn)
{
	enum { VEX3_MAP_BITS = 0x1f };
	const uint8_t *prefix = vector_prefix(insn);
	bool is_classic = insn->map >= MAP_0F && insn->map <= MAP_0F3A;

	if (prefix[0] == PREFIX_VEX2)
		return true;
	if (prefix[0] == PREFIX_VEX3)
		return is_classic && (prefix[1] & VEX3_MAP_BITS) == insn->map;
	if (prefix[1] & EVEX_APX_BASE || !(prefix[2] & EVEX_NO_APX_INDEX))
		return false;
	return is_classic || insn->map == MAP_FP16 || insn->map == MAP_FP16_38;
}

static bool is_newer_instruction(const struct insn *insn)
{
	if (insn->vex)
		return is_in_vector_map(insn);
	if (insn->rex2)
		return false;
	for (size_t i = 0; i < COUNT_OF(newer_opcodes); i++)
		if (insn->map == newer_opcodes[i].map && insn->opcode >= newer_opcodes[i].first &&
		    insn->opcode <= newer_opcodes[i].last)
			return true;
	return false;
}

static struct reading our_reading(const struct insn *insn)
{
	struct reading reading = {insn->length, PC_UNUSED};
	struct memory_operand memory;

	if (insn_memory(insn, &memory) && memory.base == RIP)
		reading = (struct reading){insn->length, PC_OPERAND, insn_end(insn) + memory.displacement};
	switch (insn->flow) {
	case FLOW_NEXT:
	case FLOW_STOP:
		return reading;
	case FLOW_CALL_INDIRECT:
	case FLOW_JUMP_INDIRECT:
	case FLOW_RETURN:
	case FLOW_FAR:
		reading.use = PC_INDIRECT_BRANCH;
		return reading;
	default:
		return (struct reading){insn->length, PC_DIRECT_BRANCH, insn_target(insn)};
	}
}

static bool has_group(const cs_insn *insn, uint8_t group)
{
	return memchr(insn->detail->groups, group, insn->detail->groups_count);
}

static struct reading capstones_reading(const cs_insn *insn)
{
	const cs_x86 *x86 = &insn->detail->x86;
	struct reading reading = {insn->size, PC_UNUSED};

	if (has_group(insn, CS_GRP_BRANCH_RELATIVE))
		return (struct reading){insn->size, PC_DIRECT_BRANCH, x86->operands[0].imm};
	for (size_t i = 0; i < x86->op_count; i++) {
		const cs_x86_op *operand = &x86->operands[i];

		if (operand->type == X86_OP_MEM &&
		    (operand->mem.base == X86_REG_RIP || operand->mem.base == X86_REG_EIP))
			reading = (struct reading){insn->size, PC_OPERAND,
						   insn->address + insn->size + operand->mem.disp};
	}
	if (has_group(insn, CS_GRP_JUMP) || has_group(insn, CS_GRP_CALL) || has_group(insn, CS_GRP_RET) ||
	    has_group(insn, CS_GRP_IRET))
		reading.use = PC_INDIRECT_BRANCH;
	return reading;
}

static struct second_opinion ask_capstone(const struct insn *insn)
{
	uint8_t padded[INSN_MAX] = {0};
	const cs_insn *second;

	/* Capstone leaves out the ModRM byte of these two. */
	if (insn->map == MAP_0F && !insn->vex && (insn->opcode == OP_0F_UD0 || insn->opcode == OP_0F_UD1))
		return (struct second_opinion){insn->length, .known = true};
	/* Spare bytes let it find the instruction longer too. With them it misreads EVEX's rounding. */
	memcpy(padded, insn->bytes, insn->length);
	second = disassemble(padded, insn->vex ? insn->length : sizeof padded, insn->address);
	if (!second)
		return (struct second_opinion){insn->length, is_newer_instruction(insn)};
	return (struct second_opinion){insn->length, true,
				       compare_readings(our_reading(insn), capstones_reading(second))};
}

/*
 * An instruction's shape is all but its displacement and its immediate, and settles how it is read. Returns the whole
 * shape with the instruction's length, or 0 if that does not fit.
 */
static uint64_t shape_of(const struct insn *insn)
{
	bool has_sib = insn->modrm_at && !insn_rm_is_register(insn) && insn_rm(insn) == RSP;
	size_t size = MAX(insn->opcode_at, insn->modrm_at) + 1 + has_sib;
	uint64_t shape = insn->length;

	/* 3DNow! has its opcode in the immediate's place. */
	if (size >= sizeof shape || (insn->map == MAP_0F && insn->opcode == OP_0F_3DNOW))
		return 0;
	for (size_t i = 0; i < size; i++)
		shape = shape << 8 | insn->bytes[i];
	return shape;
}

struct second_opinion read_twice(struct code_view code)
{
	/* Most functions start with the same few shapes. */
	static uint64_t agreed[512];
	struct second_opinion opinion;
	uint64_t shape, *slot;
	struct insn insn;

	if (!decode(code, 0, &insn))
		return (struct second_opinion){0};
	shape = shape_of(&insn);
	slot = &agreed[hash_word(shape) % COUNT_OF(agreed)];
	if (shape && *slot == shape)
		return (struct second_opinion){insn.length, .known = true};
	opinion = ask_capstone(&insn);
	if (opinion.known && !opinion.disagreement)
		*slot = shape;
	return opinion;
}

size_t instruction_length(struct code_view code)
{
	struct insn insn;

	return decode(code, 0, &insn) ? insn.length : 0;
}

size_t format_as_data(struct code_view code, char *text, size_t size)
{
	size_t length = instruction_length(code);

	return format_bytes(code.bytes, length ? length : 1, text, size);
}
