/* What can be learned from reading whole functions and modules. */
#include <emmintrin.h>
#include <errno.h>

#include "base/util.h"
#include "decode.h"

#define DWARF_RBP 6
#define DWARF_RSP 7
#define UNKNOWN INT32_MIN
#define BRANCHES_KEPT 32

static bool branches_to(struct code_view function, size_t offset)
{
	bool possible = false;
	struct insn insn;

	/* Looking for the displacement first saves decoding nearly every function. */
	for (size_t end = offset + 2; !possible && end <= function.size; end++) {
		int32_t displacement = (int32_t)(offset - end);

		possible = (int8_t)function.bytes[end - 1] == displacement ||
			   memcmp(function.bytes + end - sizeof displacement, &displacement, sizeof displacement) == 0;
	}
	for (size_t at = 0; possible && decode(function, at, &insn); at += insn.length)
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH || insn.flow == FLOW_LOOP) &&
		    insn_target(&insn) == function.address + offset)
			return true;
	return false;
}

/* A landing pad stays, unless a loop starts just after it and each pass would look like a call. */
size_t arch_entry_offset(struct code_view function, const Elf64_Sym *symbol, uint8_t *entry)
{
	struct insn insn;

	(void)symbol;
	*entry = ENTRY_FUNCTION;
	if (!decode(function, 0, &insn) || !insn_is_endbr(&insn) || function.size == insn.length)
		return 0;
	return branches_to(function, insn.length) ? 0 : insn.length;
}

int arch_check_offset(struct code_view function, size_t offset, const char **why)
{
	struct insn insn;
	size_t at = 0;

	while (at < offset && decode(function, at, &insn))
		at += insn.length;
	if (at == offset)
		return 0;
	*why = at > offset ? "it lies inside an instruction" : "an instruction before it cannot be decoded";
	return at > offset ? -EINVAL : -ENOTSUP;
}

/* How far above rsp and rbp the return address lies. */
struct slot_finder {
	int32_t from_rsp, from_rbp;
	int cfa_reg;
	bool has_copy; /* gcc has aligned the stack, and pushed the return address again above the new frame */
	bool past_end; /* of the first run of instructions; what follows may be data, or a new thread's start */
	bool moved;    /* rsp has been elsewhere than at the entry */
	struct {
		uintptr_t target;
		int32_t from_rsp;
	} branches[BRANCHES_KEPT]; /* the latest */
	size_t branch_count;
};

static bool is_move(const struct insn *insn, enum gpr from, enum gpr to)
{
	return insn->rex == 0x48 && insn->opcode == 0x89 && insn->bytes[insn->modrm_at] == (0xc0 | from << 3 | to);
}

static void take_row(struct slot_finder *slot, const struct cfa_row *row)
{
	slot->cfa_reg = row->reg;
	slot->from_rsp = row->reg == DWARF_RSP ? row->cfa_offset - 8 : UNKNOWN;
	slot->from_rbp = row->reg == DWARF_RBP ? row->cfa_offset - 8 : row->reg < 0 && slot->has_copy ? 8 : UNKNOWN;
}

static bool copies_slot(const struct slot_finder *slot, const struct insn *insn)
{
	struct memory_operand memory;

	return slot->cfa_reg >= 0 && slot->cfa_reg != DWARF_RSP && slot->cfa_reg != DWARF_RBP && insn->map == 0 &&
	       insn->opcode == 0xff && insn_extension(insn) == 6 && insn_memory(insn, &memory) &&
	       memory.displacement == -8;
}

static void follow_instruction(struct slot_finder *slot, const struct insn *insn)
{
	bool on_rsp = insn->modrm_at && insn->rex == 0x48 && (insn->bytes[insn->modrm_at] & 0xc7) == (0xc0 | RSP);
	bool adjusts = on_rsp && (insn->opcode == 0x81 || insn->opcode == 0x83);
	uint8_t opcode = insn->opcode;

	if (insn->map || slot->from_rsp == UNKNOWN)
		return;
	if ((opcode & 0xf8) == 0x50 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
	    (opcode == 0xff && insn_extension(insn) == 6))
		slot->from_rsp += 8;
	else if ((opcode & 0xf8) == 0x58 || opcode == 0x9d || opcode == 0x8f)
		slot->from_rsp -= 8;
	else if (adjusts && (insn_extension(insn) == 5 || insn_extension(insn) == 0))
		slot->from_rsp += (int32_t)(insn_immediate(insn) % (1 << 20)) * (insn_extension(insn) ? 1 : -1);
	else if (is_move(insn, RSP, RBP))
		slot->from_rbp = slot->from_rsp;
	else if (on_rsp || opcode == 0xc8 || opcode == 0xc9 || (insn->flow == FLOW_CALL && !insn_immediate(insn)) ||
		 (insn->rex == 0x48 && (opcode == 0x8d || opcode == 0x8b) && insn_extension(insn) == RSP))
		slot->from_rsp = UNKNOWN;
}

/*
 * Where no unwind table tells, follows the stack pointer as far as the code is plain. A table that never changes is
 * that of a function with no frame, or of assembly that does not describe its pushes.
 */
static void follow_stack(struct slot_finder *slot, const struct insn *insn, bool has_table)
{
	follow_instruction(slot, insn);
	slot->moved |= slot->from_rsp != 0;
	if ((insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH) && insn_immediate(insn) >= 0) {
		slot->branches[slot->branch_count % BRANCHES_KEPT].target = insn_target(insn);
		slot->branches[slot->branch_count++ % BRANCHES_KEPT].from_rsp = slot->from_rsp;
	}
	slot->past_end |= !insn_falls_through(insn);
	if (!insn_falls_through(insn))
		slot->from_rsp = has_table && !slot->moved ? 0 : UNKNOWN;
	for (size_t i = 0; slot->from_rsp == UNKNOWN && i < MIN(slot->branch_count, BRANCHES_KEPT); i++)
		if (slot->branches[i].target == insn_end(insn))
			slot->from_rsp = slot->branches[i].from_rsp;
}

/* lea, nops and prefetches, and `lock or $0,(%rsp)` or the like, which is only a fence. */
static bool ignores_memory(const struct insn *insn)
{
	if (insn->map == 0)
		return insn->opcode == 0x8d ||
		       ((insn->opcode & 0xfc) == 0x80 && insn_extension(insn) != 7 && insn_immediate(insn) == 0) ||
		       memchr(insn->bytes, 0xf0, insn->opcode_at);
	return insn->map == 1 && !insn->vex && (insn->opcode >> 3 == 3 || insn->opcode == 0x0d);
}

static bool uses_slot(const struct slot_finder *slot, const struct insn *insn)
{
	struct memory_operand memory;

	if (insn->map == 0 && (insn->opcode & 0xf8) == 0x58)
		return slot->from_rsp == 0 && !slot->past_end;
	if (!insn_memory(insn, &memory) || memory.indexed || (memory.base != RSP && memory.base != RBP))
		return false;
	/* EVEX scales a short displacement by the operand's size. vmovq, vpinsrq and vpbroadcastq take a pointer. */
	if (insn->vex && insn->opcode_at >= 4 && insn->bytes[insn->opcode_at - 4] == 0x62 &&
	    insn->bytes[insn->modrm_at] >> 6 == 1) {
		if (!memchr((const uint8_t[]){0x6e, 0x7e, 0x22, 0x59}, insn->opcode, 4))
			return false;
		memory.displacement *= 8;
	}
	return memory.displacement == (memory.base == RSP ? slot->from_rsp : slot->from_rbp) && !ignores_memory(insn);
}

unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context)
{
	bool by_rows = row_count > 1 || (row_count && (rows->reg != DWARF_RSP || rows->cfa_offset != 8));
	struct slot_finder slot = {0, UNKNOWN, DWARF_RSP};
	struct insn insn = {0};
	unsigned facts = 0;
	bool runs_on = true;

	for (size_t at = 0, row = 0; at < function.size; at += insn.length) {
		if (!decode(function, at, &insn))
			return facts | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
		for (; by_rows && row < row_count && rows[row].offset <= at; row++)
			take_row(&slot, &rows[row]);
		if (uses_slot(&slot, &insn))
			facts |= FACT_READS_CALLER | (row_count ? FACT_USES_SLOT : 0);
		/* makecontext() has its function return into one that starts by taking up another stack. */
		if (at <= 4 && insn.map == 0 && is_move(&insn, RBX, RSP))
			facts |= FACT_READS_CALLER;
		if (by_rows)
			slot.has_copy |= copies_slot(&slot, &insn);
		else
			follow_stack(&slot, &insn, row_count);
		if (insn.flow == FLOW_JUMP_INDIRECT)
			facts |= FACT_JUMPS_UNKNOWN;
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) &&
		    insn_target(&insn) - function.address >= function.size)
			visit(context, insn_target(&insn));
		/* A compiler ends a function with a call only when that does not return. */
		runs_on = insn_falls_through(&insn) && !(insn_calls(&insn) && row_count);
	}
	return facts | (runs_on ? FACT_FALLS_THROUGH : 0);
}

bool arch_is_plt(struct code_view code)
{
	struct memory_operand memory;
	struct insn insn;
	size_t jumps = 0;

	for (size_t at = 0; at < MIN(code.size, 32) && decode(code, at, &insn); at += insn.length) {
		bool pushes = insn.opcode == 0x68 || (insn.opcode == 0xff && insn_extension(&insn) == 6);

		if (insn.flow == FLOW_JUMP_INDIRECT && insn_memory(&insn, &memory) && memory.base == RIP)
			jumps++;
		else if (!insn_is_nop(&insn) && !insn_is_endbr(&insn) && insn.flow != FLOW_JUMP && !pushes)
			return false;
	}
	return jumps && code.size % 8 == 0;
}

size_t arch_padding(struct code_view gap)
{
	struct insn insn;
	size_t at = 0;

	while (decode(gap, at, &insn) && (insn_is_nop(&insn) || arch_is_breakpoint(insn.bytes)))
		at += insn.length;
	return at == gap.size ? at : 0;
}

/* Those that branches are seen with: hints, bnd, and the address size of jecxz. */
static bool is_prefix(uint8_t byte)
{
	return ((byte | 0x10) == 0x3e) | (byte == 0xf2) | (byte == 0x67);
}

#define BLOCK 64
#define OVERREAD 8

static uint64_t matching(const uint8_t *block, uint8_t mask, uint8_t value)
{
	uint64_t bits = 0;

	for (size_t at = 0; at < BLOCK; at += 16) {
		__m128i masked =
			_mm_and_si128(_mm_loadu_si128((const __m128i *)(block + at)), _mm_set1_epi8((char)mask));

		bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(masked, _mm_set1_epi8((char)value))) << at;
	}
	return bits;
}

static int32_t word_at(const uint8_t *bytes)
{
	int32_t word;

	memcpy(&word, bytes, sizeof word);
	return word;
}

/* Takes the lowest set bit off. */
static size_t next_bit(uint64_t *bits)
{
	size_t at = __builtin_ctzll(*bits);

	*bits &= *bits - 1;
	return at;
}

static void scan_block(const uint8_t *block, uint8_t before, uintptr_t address, reference_visitor *visit, void *context)
{
	uint64_t shorts = matching(block, 0xf0, 0x70) | matching(block, 0xfc, 0xe0) | matching(block, 0xff, 0xeb);
	uint64_t nears = matching(block, 0xfe, 0xe8);
	uint64_t leas = matching(block, 0xff, 0x8d) & matching(block + 1, 0xc7, 0x05);
	uint64_t longs = leas | (matching(block, 0xff, 0x0f) & matching(block + 1, 0xf0, 0x80));

	while (shorts) {
		size_t at = next_bit(&shorts);

		visit(context, address + at + 2 + (int8_t)block[at + 1], false,
		      is_prefix(at ? block[at - 1] : before) ? 0 : address + at);
	}
	while (nears) {
		size_t at = next_bit(&nears);

		visit(context, address + at + 5 + word_at(block + at + 1), false, 0);
	}
	while (longs) {
		size_t at = next_bit(&longs);

		visit(context, address + at + 6 + word_at(block + at + 2), leas >> at & 1, 0);
	}
}

/* Reads every byte as if an instruction started there, which is many times faster than decoding. */
void arch_scan_references(struct code_view text, bool absolute, reference_visitor *visit, void *context)
{
	for (size_t at = 0; at < text.size; at += BLOCK) {
		const uint8_t *block = text.bytes + at;
		uint8_t last[BLOCK + OVERREAD];

		if (text.size - at < sizeof last)
			block = memcpy(memset(last, 0, sizeof last), block, text.size - at);
		scan_block(block, at ? text.bytes[at - 1] : 0, text.address + at, visit, context);
		/* Constants are addresses only if they lie in the text, or in the data that follows it. */
		for (size_t i = 0; absolute && i < BLOCK; i++)
			if (word_at(block + i) - text.address < 2 * text.size + (1 << 20))
				visit(context, word_at(block + i), true, 0);
	}
}
