/* What can be learned from reading whole functions and modules. */
#include <errno.h>

#include "base/util.h"
#include "base/vec.h"
#include "trail.h"

#define WORD_LOAD_TOC_DISTANCE 0xe84cfff8 /* ld r2,-8(r12) */
#define WORD_ADD_TOC_DISTANCE 0x7c426214  /* add r2,r2,r12 */
#define WORD_SAVE_TOC 0xf8410018	  /* std r2,24(r1) */
#define WORD_BCTR 0x4e800420
#define WORD_MOVE_R0_R4 0x7c802378
#define RESERVATION_REACH 48 /* instructions */
#define STUB_WORDS_MAX 24
#define SHORT_FUNCTION_WORDS 256
#define FUNCTION_WORDS_MAX (1 << 17)

static bool sets_toc(struct code_view function)
{
	uint32_t first = word_at(function, 0), second = word_at(function, 4);

	if (first == WORD_LOAD_TOC_DISTANCE)
		return second == WORD_ADD_TOC_DISTANCE;
	return (first >> 16 == WORD_ADDIS_TOC >> 16 || first >> 16 == WORD_LIS_TOC >> 16) &&
	       second >> 16 == WORD_ADDI_TOC >> 16;
}

bool arch_branches_to(struct code_view function, size_t offset)
{
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += insn.length)
		if (insn.flow == FLOW_DIRECT && !insn_links(&insn) && insn_target(&insn) == function.address + offset)
			return true;
	return false;
}

/* In a symbol, 1 says that the function does not keep r2, and is no offset. */
size_t arch_entry_offset(struct code_view function, const Elf64_Sym *symbol, uint8_t *entry)
{
	size_t offset = symbol ? (size_t)PPC64_LOCAL_ENTRY_OFFSET(symbol->st_other) : sets_toc(function) ? 8 : 0;

	*entry = ENTRY_FUNCTION;
	return offset < function.size ? offset : 0;
}

/* Whether a store-conditional can follow with no load-and-reserve before it. */
static bool is_reserved(struct code_view function, size_t offset)
{
	size_t queue[RESERVATION_REACH + 2] = {offset}, count = 1;
	struct insn insn;

	for (size_t i = 0; i < count && count <= RESERVATION_REACH; i++) {
		size_t before = 0;

		while (queue[before] != queue[i])
			before++;
		if (before < i || !decode(function, queue[i], &insn) || insn_reserves(&insn) || insn_calls(&insn))
			continue;
		if (insn_needs_reservation(&insn))
			return true;
		if (insn_falls_through(&insn))
			queue[count++] = queue[i] + insn.length;
		if (insn.flow == FLOW_DIRECT)
			queue[count++] = insn_target(&insn) - function.address;
	}
	return false;
}

/* Compilers put a switch's table of short distances straight after its bctr. */
static bool is_in_jump_table(struct code_view function, size_t offset)
{
	size_t at = offset;

	while (at < function.size && word_at(function, at) % 4 == 0 &&
	       (uint32_t)(word_at(function, at) + (1 << 24)) < 2 << 24)
		at -= 4;
	return at != offset && word_at(function, at) == WORD_BCTR;
}

int arch_check_offset(struct code_view function, size_t offset, const char **why)
{
	uint32_t word = word_at(function, offset);
	struct insn before;

	if ((function.address + offset) % 4) {
		*why = "it lies inside an instruction";
		return -EINVAL;
	}
	if (word_at(function, offset - 4) >> 26 == OP_PREFIX) {
		*why = "it lies inside an instruction, as the second word of a prefixed one";
		return -EINVAL;
	}
	if (is_in_jump_table(function, offset))
		*why = "it is an entry of a jump table";
	else if (is_reserved(function, offset))
		*why = "it lies between a load-and-reserve and its store-conditional";
	else if (word == WORD_RELOAD_TOC && decode(function, offset - 4, &before) && insn_links(&before))
		*why = "unwinders read this reload of the TOC after a call; probe the next instruction";
	else
		return 0;
	return -ENOTSUP;
}

/* What may hold when an instruction is reached. */
struct place {
	struct trail trail;
	bool reached;
};

struct scan {
	struct code_view function;
	const struct cfa_row *rows;
	size_t row_count;
	struct place *places; /* one for each word */
	struct place in_switch;
	unsigned facts;
};

/* Returns whether the place changed. */
static bool merge(struct place *place, const struct trail *more)
{
	struct trail *trail = &place->trail;
	bool grows = more->holders & ~trail->holders || more->unspent & ~trail->unspent ||
		     more->copies & ~trail->copies || more->frames & ~trail->frames || more->in_lr > trail->in_lr ||
		     more->in_slot > trail->in_slot || (trail->depth != more->depth && trail->depth != DEPTH_UNKNOWN);

	if (!place->reached) {
		*place = (struct place){*more, true};
		return true;
	}
	/* A frame pointer or a constant is kept only where all ways agree. */
	grows |= trail->bases & ~more->bases ||
		 (trail->base_depth != more->base_depth && trail->base_depth != DEPTH_UNKNOWN);
	trail->bases &= more->bases;
	trail->base_depth = trail->base_depth == more->base_depth ? more->base_depth : DEPTH_UNKNOWN;
	trail->constant_in &= trail->constant == more->constant ? more->constant_in : 0;
	for (size_t i = 0; i < COUNT_OF(trail->variables); i++)
		trail->variables[i] = trail->variables[i] ?: more->variables[i];
	trail->holders |= more->holders;
	trail->unspent |= more->unspent;
	trail->copies |= more->copies;
	trail->frames |= more->frames;
	trail->in_lr |= more->in_lr;
	trail->in_slot |= more->in_slot;
	trail->depth = trail->depth == more->depth ? more->depth : DEPTH_UNKNOWN;
	return grows;
}

static bool flow_to_cases(struct scan *scan, size_t table, struct trail trail)
{
	bool again = false;

	trail.holders = trail.unspent | trail.copies;
	for (size_t at = table; at + 4 <= scan->function.size; at += 4) {
		size_t target = table + (int32_t)word_at(scan->function, at);

		if (target == table || target % 4 || target >= align_down(scan->function.size, 4))
			break;
		again |= merge(&scan->places[target / 4], &trail) && target < table;
	}
	return again;
}

/* Passes an instruction's outcome on. Returns whether that changed a place that the sweep has left behind. */
static bool flow_on(struct scan *scan, const struct insn *insn, struct trail trail)
{
	size_t at = insn->address - scan->function.address, target;

	if (insn_falls_through(insn) && at + insn->length + 4 <= scan->function.size)
		merge(&scan->places[(at + insn->length) / 4], &trail);
	/* A compiler ends a function with a call only when that does not return. */
	else if (insn_falls_through(insn) && !(insn_calls(insn) && scan->row_count))
		scan->facts |= FACT_FALLS_THROUGH;
	if (!insn_branches(insn) || insn_calls(insn))
		return false;
	if (insn->flow == FLOW_INDIRECT) {
		bool again = insn->word == WORD_BCTR && flow_to_cases(scan, at + insn->length, trail);
		bool has_cases_elsewhere =
			insn->word == WORD_BCTR && !is_in_jump_table(scan->function, at + insn->length);

		/* Code that a table leaves out is no case at all, and there a register may hold anything. */
		trail.holders = trail.unspent | (has_cases_elsewhere ? trail.copies : 0);
		return (insn_spr(insn) != SPR_LR && merge(&scan->in_switch, &trail)) || again;
	}
	target = insn_target(insn) - scan->function.address;
	if (target < align_down(scan->function.size, 4))
		return merge(&scan->places[target / 4], &trail) && target <= at;
	scan->facts |= trail.unspent & ARGUMENTS ? FACT_READS_CALLER : 0;
	return false;
}

/* Returns whether another sweep is needed. */
static bool sweep(struct scan *scan)
{
	const struct cfa_row *row = scan->row_count > 1 ? scan->rows : NULL;
	bool again = false, runs_on = true;
	struct insn insn;

	for (size_t at = 0; decode(scan->function, at, &insn); at += insn.length) {
		struct place *place = &scan->places[at / 4];
		struct trail trail;

		while (row && row + 1 < scan->rows + scan->row_count && row[1].offset <= at)
			row++;
		if (!runs_on && !place->reached && scan->in_switch.reached)
			merge(place, &scan->in_switch.trail);
		runs_on = insn_falls_through(&insn) && !is_in_jump_table(scan->function, at);
		if (!place->reached)
			continue;
		trail = place->trail;
		/* The linker's _savegpr0 routines save r0 for their caller. */
		trail.in_slot |= insn_calls(&insn) && trail.unspent & GPR(R0);
		if (trail_step(&trail, &insn, row))
			scan->facts |= FACT_READS_CALLER;
		again |= flow_on(scan, &insn, trail);
	}
	return again;
}

/* Like the linker's _restgpr0 routines, which finish another function's epilogue. */
static bool starts_by_restoring(struct code_view function)
{
	struct insn insn;

	return decode(function, 0, &insn) && (insn_opcode(&insn) == OP_LD || insn_opcode(&insn) == OP_LFD) &&
	       insn_ra(&insn) == SP && ((int16_t)insn.word < 0 || (int16_t)insn.word == HEADER_LR);
}

/*
 * Landing pads are reached by no branch, so all words count, up to the traceback table that may end the function. With
 * no unwind table the extent may be a guess, and take in linker stubs that follow.
 */
static unsigned visit_jumps(const struct scan *scan, jump_visitor *visit, void *context)
{
	struct code_view function = scan->function;
	size_t reached = function.size / 4;
	unsigned facts = 0;
	struct insn insn;

	while (scan->row_count && reached && !scan->places[reached - 1].reached)
		reached--;
	for (size_t at = 0; decode(function, at, &insn) && (insn.word || at / 4 < reached); at += insn.length) {
		if (insn.flow == FLOW_INDIRECT && !insn_links(&insn) && insn_spr(&insn) != SPR_LR)
			facts |= FACT_JUMPS_UNKNOWN;
		if (insn.flow == FLOW_DIRECT && !insn_links(&insn) &&
		    insn_target(&insn) - function.address >= function.size)
			visit(context, insn_target(&insn));
	}
	return facts;
}

unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context)
{
	/* Most functions fit here, and need neither a system call nor memory that may have run out. */
	struct place few[SHORT_FUNCTION_WORDS + 1];
	struct scan scan = {function, rows, row_count, few};
	size_t words = function.size / 4, bytes = (words + 1) * sizeof *few;
	struct vec many = {0};

	if (arch_is_plt(function))
		return FACT_JUMPS_UNKNOWN;
	if (words <= SHORT_FUNCTION_WORDS)
		memset(few, 0, bytes);
	else if (words <= FUNCTION_WORDS_MAX && vec_grow(&many, bytes))
		scan.places = many.data;
	else
		return FACT_READS_CALLER | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
	merge(scan.places, &TRAIL_AT_ENTRY);
	while (sweep(&scan))
		;
	scan.facts |= visit_jumps(&scan, visit, context);
	vec_free(&many);
	return scan.facts | (starts_by_restoring(function) ? FACT_READS_CALLER : 0);
}

/* Stubs lie among the functions, many under one FDE. They use only the registers that the ABI leaves to them. */
bool arch_is_plt(struct code_view code)
{
	static const uint32_t linkage = GPR(R0) | GPR(SP) | GPR(TOC) | GPR(R11) | GPR(R12);
	struct insn insn;

	/* The stub for __tls_get_addr starts by loading both words at r3, the second into r12. */
	if (decode(code, 4, &insn) && insn_opcode(&insn) == OP_LD && insn.reads == GPR(R3) && insn.writes == GPR(R12) &&
	    (word_at(code, 0) & 0xfc1fffff) == (insn.word & 0xfc1f0000) && (uint16_t)insn.word == 8)
		return true;
	for (size_t at = 0; !sets_toc(code) && at / 4 < STUB_WORDS_MAX && decode(code, at, &insn); at += insn.length) {
		if (insn.touch != TOUCH_NOTHING || (insn.reads | insn.writes) & ~linkage || insn.writes & GPR(SP))
			return false;
		if (insn_branches(&insn) && (!insn_links(&insn) || insn_calls(&insn)))
			return insn.word == WORD_BCTR ||
			       (insn.flow == FLOW_DIRECT && word_at(code, 0) == WORD_SAVE_TOC);
	}
	return false;
}

/* Only code that keeps no TOC can leave its module by a tail call, so only its kind of stub is read. */
uintptr_t arch_import_slot(struct code_view callee)
{
	struct insn insn;

	for (size_t at = 0; at <= 4 && decode(callee, at, &insn); at += insn.length)
		if (insn_is_relative(&insn) && insn.writes == GPR(R12))
			return insn_target(&insn);
	return 0;
}

/* A branch fits in every instruction, so there are no hops and no windows. */
size_t arch_padding(struct code_view gap)
{
	(void)gap;
	return 0;
}

void arch_scan_references(struct code_view text, enum reference_kinds kinds, reference_visitor *visit, void *context)
{
	(void)text;
	(void)kinds;
	(void)visit;
	(void)context;
}

static uintptr_t toc_of(struct code_view function)
{
	if (!sets_toc(function) || word_at(function, 0) >> 16 != WORD_ADDIS_TOC >> 16)
		return 0;
	return function.address + (int32_t)(word_at(function, 0) << 16) + (int16_t)word_at(function, 4);
}

/* An address is made by one pc-relative instruction, or from the TOC by an addi, after an addis if it is far. */
void arch_scan_mentions(struct code_view function, reference_visitor *visit, void *context)
{
	uintptr_t toc = toc_of(function), highs[32] = {[TOC] = toc};
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += insn.length) {
		if (insn.flow == FLOW_DIRECT || insn_is_relative(&insn))
			visit(context, insn_target(&insn), insn.flow != FLOW_DIRECT, insn.address);
		else if (insn_opcode(&insn) == OP_ADDIS && insn_ra(&insn) == TOC && toc)
			highs[insn_rt(&insn)] = toc + (int32_t)(insn.word << 16);
		else if (insn_opcode(&insn) == OP_ADDI && highs[insn_ra(&insn)] && insn_rt(&insn) != TOC)
			visit(context, highs[insn_ra(&insn)] + (int16_t)insn.word, true, insn.address);
	}
}

size_t arch_cancellation_window(struct code_view function)
{
	size_t at = sets_toc(function) ? 8 : 0;
	bool numbered = false;
	struct insn insn;

	if (!decode(function, at, &insn) || insn_opcode(&insn) != OP_LWZ || insn_ra(&insn) != R3 || (uint16_t)insn.word)
		return 0;
	for (; decode(function, at, &insn) && insn_falls_through(&insn) && !insn_calls(&insn); at += insn.length) {
		if (insn_opcode(&insn) == OP_SC)
			return numbered ? at + insn.length : 0;
		numbered |= insn.word == WORD_MOVE_R0_R4;
	}
	return 0;
}
