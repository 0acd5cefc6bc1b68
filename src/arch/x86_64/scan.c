/* What can be learned from reading whole functions and modules. */
#include <emmintrin.h>
#include <errno.h>

#include "base/util.h"
#include "opcodes.h"

#define DWARF_RBP 6
#define DWARF_RSP 7
#define UNKNOWN INT32_MIN
#define BRANCHES_KEPT 32

#define LANES 16

/* Whether the bytes from `at` on could be the displacement of a jump or a branch to `offset`. */
static bool may_branch_to(struct code_view function, size_t at, size_t offset)
{
	const uint8_t *bytes = function.bytes + at;
	int32_t far = (int32_t)(offset - at - sizeof far);

	if ((int8_t)*bytes == (ptrdiff_t)(offset - at - 1))
		return bytes[-1] >> 4 == 7 || bytes[-1] >> 2 == 0xe0 >> 2 || bytes[-1] == 0xeb;
	return at + sizeof far <= function.size && memcmp(bytes, &far, sizeof far) == 0;
}

/* Looking for the displacement first saves decoding nearly every function. Its low byte falls by one at each step. */
static bool has_displacement_to(struct code_view function, size_t offset)
{
	__m128i steps = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	size_t at = 1;

	for (; at + LANES <= function.size; at += LANES) {
		__m128i sums = _mm_add_epi8(_mm_loadu_si128((const __m128i *)(function.bytes + at)), steps);
		unsigned lanes = _mm_movemask_epi8(_mm_cmpeq_epi8(sums, _mm_set1_epi8((char)(offset - at - 1))) |
						   _mm_cmpeq_epi8(sums, _mm_set1_epi8((char)(offset - at - 4))));

		for (; lanes; lanes &= lanes - 1)
			if (may_branch_to(function, at + __builtin_ctz(lanes), offset))
				return true;
	}
	for (; at < function.size; at++)
		if (may_branch_to(function, at, offset))
			return true;
	return false;
}

bool arch_branches_to(struct code_view function, size_t offset)
{
	bool possible = has_displacement_to(function, offset);
	struct insn insn;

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
	return arch_branches_to(function, insn.length) ? 0 : insn.length;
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
	int32_t at_switch; /* from_rsp at an indirect jump: the greatest, since a tail call has no frame */
	bool is_assumed;   /* from_rsp comes from that */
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
	if (insn->flow == FLOW_JUMP_INDIRECT)
		slot->at_switch = MAX(slot->at_switch, slot->from_rsp);
	/* Code that no branch leads to is taken for a case of the switch. */
	if (!insn_falls_through(insn)) {
		slot->is_assumed = !has_table || slot->moved;
		slot->from_rsp = slot->is_assumed ? slot->at_switch : 0;
	}
	for (size_t i = 0;
	     (slot->from_rsp == UNKNOWN || slot->is_assumed) && i < MIN(slot->branch_count, BRANCHES_KEPT); i++) {
		if (slot->branches[i].target == insn_end(insn) && slot->branches[i].from_rsp != UNKNOWN) {
			slot->from_rsp = slot->branches[i].from_rsp;
			slot->is_assumed = false;
		}
	}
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

/* Without optimisation, __builtin_frame_address(0) goes from rbp through registers and a variable. */
struct frame_copies {
	uint32_t registers;
	int32_t variable; /* from rbp; or 0 */
};

static bool uses_slot_by_copy(struct frame_copies *copies, const struct insn *insn)
{
	unsigned reg = insn_extension(insn) | (insn->rex & REX_BIT_R ? 8 : 0);
	unsigned rm = insn_rm(insn) | (insn->rex & REX_BIT_B ? 8 : 0);
	bool stores = insn_is(insn, OP_MOV_STORE), is_copy = stores && (reg == RBP || copies->registers >> reg & 1);
	struct memory_operand memory;

	if (!is_copy && !copies->registers && !copies->variable)
		return false;
	if (insn_rm_is_register(insn)) {
		if (insn_is(insn, OP_ALU_IMM8) && insn_extension(insn) == ALU_ADD && insn_immediate(insn) == 8)
			return copies->registers >> rm & 1;
		copies->registers &= ~(1U << rm | (stores ? 0 : 1U << reg));
		copies->registers |= (uint32_t)(is_copy && rm != RSP) << rm;
	} else if (insn_memory(insn, &memory)) {
		bool in_frame = memory.base == RBP && !memory.indexed;
		bool is_variable = in_frame && copies->variable && memory.displacement == copies->variable;

		if (memory.base < RIP && copies->registers >> memory.base & 1 && memory.displacement == 8)
			return true;
		if (stores && in_frame && (is_copy || is_variable))
			copies->variable = is_copy ? memory.displacement : 0;
		if (!stores)
			copies->registers = (copies->registers & ~(1U << reg)) |
					    (uint32_t)(is_variable && insn_is(insn, OP_MOV_LOAD)) << reg;
	}
	if (insn->flow != FLOW_NEXT)
		copies->registers = 0;
	return false;
}

/* A compiler ends a function with a call only when that does not return. */
static bool runs_past(const struct insn *last, bool has_table)
{
	return insn_falls_through(last) && !(insn_calls(last) && has_table);
}

unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context)
{
	bool by_rows = row_count > 1 || (row_count && (rows->reg != DWARF_RSP || rows->cfa_offset != 8));
	struct slot_finder slot = {.from_rbp = UNKNOWN, .at_switch = UNKNOWN, .cfa_reg = DWARF_RSP};
	struct frame_copies copies = {0};
	struct insn insn = {0};
	unsigned facts = 0;
	bool runs_on = true;

	for (size_t at = 0, row = 0; at < function.size; at += insn.length) {
		if (!decode(function, at, &insn))
			return facts | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
		for (; by_rows && row < row_count && rows[row].offset <= at; row++)
			take_row(&slot, &rows[row]);
		if (uses_slot(&slot, &insn) || (slot.from_rbp == 8 && uses_slot_by_copy(&copies, &insn)))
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
		runs_on = runs_past(&insn, row_count);
	}
	return facts | (runs_on ? FACT_FALLS_THROUGH : 0);
}

unsigned arch_scan_flow(struct code_view function, bool has_table)
{
	struct insn insn;
	bool has_pad = decode(function, 0, &insn) && insn_is_endbr(&insn), runs_on = true;
	unsigned facts = arch_branches_to(function, 1 + (has_pad ? insn.length : 0)) ? FACT_LOOPS_EARLY : 0;

	for (size_t at = 0; (at = skip_plain(function, at)) < function.size; at += insn.length) {
		if (!decode(function, at, &insn))
			return facts | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
		if (insn.flow == FLOW_JUMP_INDIRECT)
			facts |= FACT_JUMPS_UNKNOWN;
		runs_on = runs_past(&insn, has_table);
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

#define BLOCK 64
#define OVERREAD 8

/* The byte before a block can be read too. */
struct block {
	const uint8_t *bytes;
	uintptr_t address;
	reference_visitor *visit;
	void *context;
};

/* Those that branches are seen with: hints, bnd, and the address size of jecxz. */
static bool is_prefix(uint8_t byte)
{
	return ((byte | 0x10) == 0x3e) | (byte == 0xf2) | (byte == 0x67);
}

static __m128i lanes_at(const uint8_t *bytes)
{
	return _mm_loadu_si128((const __m128i *)bytes);
}

static __m128i matching(const uint8_t *bytes, uint8_t mask, uint8_t value)
{
	return _mm_cmpeq_epi8(lanes_at(bytes) & _mm_set1_epi8((char)mask), _mm_set1_epi8((char)value));
}

static uint64_t bits_of(__m128i lanes, size_t at)
{
	return (uint64_t)_mm_movemask_epi8(lanes) << at;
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

/* jcc, loop and its kin, and jmp. */
static void scan_short(struct block block)
{
	uint64_t opcodes = 0;

#pragma GCC unroll 4
	for (size_t at = 0; at < BLOCK; at += LANES)
		opcodes |= bits_of(matching(block.bytes + at, 0xf0, 0x70) | matching(block.bytes + at, 0xfc, 0xe0) |
					   matching(block.bytes + at, 0xff, 0xeb),
				   at);
	while (opcodes) {
		size_t at = next_bit(&opcodes);

		block.visit(block.context, block.address + at + 2 + (int8_t)block.bytes[at + 1], false,
			    is_prefix((block.bytes - 1)[at]) ? 0 : block.address + at);
	}
}

/* call, jmp, jcc and lea, each by the last byte before its displacement. */
static void scan_far(struct block block)
{
	uint64_t all = 0, leas = 0;

#pragma GCC unroll 4
	for (size_t at = 0; at < BLOCK; at += LANES) {
		const uint8_t *last = block.bytes + at;
		__m128i lea = matching(last - 1, 0xff, 0x8d) & matching(last, 0xc7, 0x05);

		leas |= bits_of(lea, at);
		all |= bits_of(lea | matching(last, 0xfe, 0xe8) |
				       (matching(last - 1, 0xff, 0x0f) & matching(last, 0xf0, 0x80)),
			       at);
	}
	while (all) {
		size_t at = next_bit(&all);

		block.visit(block.context, block.address + at + 5 + word_at(block.bytes + at + 1), leas >> at & 1, 0);
	}
}

/* Each load has the four words that start at every fourth byte. */
static void scan_constants(struct block block, int32_t low, int32_t high)
{
	uint64_t starts = 0;

#pragma GCC unroll 4
	for (size_t at = 0; at < BLOCK; at += LANES) {
		for (size_t shift = 0; shift < sizeof(int32_t); shift++) {
			__m128i words = lanes_at(block.bytes + at + shift);
			__m128i fits = _mm_cmpgt_epi32(words, _mm_set1_epi32(low - 1)) &
				       _mm_cmplt_epi32(words, _mm_set1_epi32(high));

			starts |= bits_of(fits & _mm_set1_epi32(0xff), at + shift);
		}
	}
	while (starts)
		block.visit(block.context, word_at(block.bytes + next_bit(&starts)), true, 0);
}

/* Reads every byte as if an instruction started there, which is many times faster than decoding. */
void arch_scan_references(struct code_view text, enum reference_kinds kinds, reference_visitor *visit, void *context)
{
	/* Constants are addresses only if they lie in the text, or in the data that follows it. */
	uintptr_t data_end = text.address + 2 * text.size + (1 << 20);

	for (size_t at = 0; at < text.size; at += BLOCK) {
		struct block block = {text.bytes + at, text.address + at, visit, context};
		uint8_t edge[1 + BLOCK + OVERREAD];

		if (!at || text.size - at < BLOCK + OVERREAD) {
			memset(edge, 0, sizeof edge);
			edge[0] = at ? text.bytes[at - 1] : 0;
			block.bytes = memcpy(edge + 1, block.bytes, MIN(text.size - at, BLOCK + OVERREAD));
		}
		if (kinds == REFERENCES_SHORT)
			scan_short(block);
		else
			scan_far(block);
		if (kinds == REFERENCES_FAR_OR_ABSOLUTE)
			scan_constants(block, (int32_t)MIN(text.address, INT32_MAX), (int32_t)MIN(data_end, INT32_MAX));
	}
}

void arch_scan_mentions(struct code_view function, reference_visitor *visit, void *context)
{
	struct memory_operand memory;
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += insn.length) {
		if (insn.flow == FLOW_CALL || insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH)
			visit(context, insn_target(&insn), false, insn.address);
		else if ((insn_is(&insn, OP_LEA) || insn.flow == FLOW_JUMP_INDIRECT) && insn_memory(&insn, &memory) &&
			 memory.base == RIP)
			visit(context, insn_end(&insn) + memory.displacement, true, insn.address);
	}
}

size_t arch_cancellation_window(struct code_view function)
{
	struct memory_operand memory;
	bool numbered = false;
	struct insn insn;
	size_t at = decode(function, 0, &insn) && insn_is_endbr(&insn) ? insn.length : 0;

	if (!decode(function, at, &insn) || !insn_memory(&insn, &memory) || memory.base != RDI || memory.displacement)
		return 0;
	for (; decode(function, at, &insn) && insn_falls_through(&insn) && !insn_calls(&insn); at += insn.length) {
		if (insn_is_syscall(&insn))
			return numbered ? at + insn.length : 0;
		numbered |= is_move(&insn, RSI, RAX);
	}
	return 0;
}
