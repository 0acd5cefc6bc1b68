/* What can be learned from reading whole functions and modules. */
#include <errno.h>

#include "base/util.h"
#include "decode.h"

#define DWARF_SP 31
#define UNKNOWN INT32_MIN
#define EXCLUSIVE_MAX 64 /* instructions; the architecture promises progress to sequences of 32 */
#define WORD_XPACI 0xdac143e0
#define WORD_ADD 0x91000000
#define WORD_LOAD_DOUBLEWORD 0xf9400000
#define WORD_MOV 0xaa0003e0
#define WORD_MOV_X8_X1 0xaa0103e8
#define FOLLOWED_MAX 32768 /* instructions of one function at which branches are followed */
#define PASSES_MAX 8
#define LITERAL_REACH ((1 << 20) + 16) /* from a load to the far end of its literal */

bool arch_branches_to(struct code_view function, size_t offset)
{
	struct insn insn;

	/* Bits 28 to 26 tell the group of branches, which spares decoding the rest. */
	for (size_t at = 0; at + INSN_SIZE <= function.size; at += INSN_SIZE)
		if ((function.bytes[at + 3] & 0x1c) == 0x14 && decode(function, at, &insn) && insn_jumps(&insn) &&
		    insn.target == function.address + offset)
			return true;
	return false;
}

/* A landing pad stays, unless a loop starts just after a `bti` and each pass would look like a call. */
size_t arch_entry_offset(struct code_view function, const Elf64_Sym *symbol, uint8_t *entry)
{
	struct insn insn;

	(void)symbol;
	*entry = ENTRY_FUNCTION;
	if (function.size <= INSN_SIZE || !decode(function, 0, &insn))
		return 0;
	*entry |= insn.word == HINT(HINT_PACIASP)   ? ENTRY_SIGNED_A
		  : insn.word == HINT(HINT_PACIBSP) ? ENTRY_SIGNED_B
						    : 0;
	return *entry != ENTRY_FUNCTION || (insn_is_bti(&insn) && !arch_branches_to(function, INSN_SIZE)) ? INSN_SIZE
													  : 0;
}

static void add_once(size_t *offsets, size_t *count, size_t offset)
{
	for (size_t i = 0; i < *count; i++)
		if (offsets[i] == offset)
			return;
	if (*count < EXCLUSIVE_MAX)
		offsets[(*count)++] = offset;
}

/* Whether a store-exclusive can be reached from here with no load-exclusive before it. */
static bool is_in_exclusive_sequence(struct code_view function, size_t offset)
{
	size_t offsets[EXCLUSIVE_MAX] = {offset}, count = 1;
	struct insn insn;

	for (size_t i = 0; i < count; i++) {
		if (!decode(function, offsets[i], &insn) || insn_is_load_exclusive(&insn) || insn_is_syscall(&insn))
			continue;
		if (insn_is_store_exclusive(&insn))
			return true;
		if (insn_jumps(&insn))
			add_once(offsets, &count, insn.target - function.address);
		if (insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH)
			add_once(offsets, &count, offsets[i] + INSN_SIZE);
	}
	return false;
}

static bool is_literal(struct code_view function, size_t offset)
{
	size_t end = MIN(function.size, offset + LITERAL_REACH);
	struct insn insn;

	/* Code with no known bounds may be a whole module, so only literal loads are decoded, and only those in reach.
	 */
	for (size_t at = offset - MIN(offset, LITERAL_REACH); at + INSN_SIZE <= end; at += INSN_SIZE)
		if ((function.bytes[at + 3] & 0x3b) == 0x18 && decode(function, at, &insn) &&
		    function.address + offset - insn.target < insn_literal_size(&insn))
			return true;
	return false;
}

int arch_check_offset(struct code_view function, size_t offset, const char **why)
{
	struct insn before;

	if ((function.address + offset) % INSN_SIZE) {
		*why = "it lies inside an instruction";
		return -EINVAL;
	}
	if (offset && is_literal(function, offset))
		*why = "it is a constant that the function loads, not an instruction";
	else if (is_in_exclusive_sequence(function, offset))
		*why = "it lies in an exclusive sequence, which a hit would make fail for ever";
	else if (decode(function, offset - INSN_SIZE, &before) &&
		 (insn_is_movprfx(&before) || before.word == HINT(HINT_PACM)))
		*why = "it must stay with the prefix instruction before it";
	else
		return 0;
	return -ENOTSUP;
}

/* Follows the return address through a function. Once it is saved, compilers use x30 like any other register. */
struct tracker {
	struct code_view function;
	bool in_x30;			   /* before the instruction at hand */
	bool is_leaf;			   /* nothing writes x30 */
	bool has_record;		   /* x29 points at the saved x29 and x30 */
	bool again;			   /* a branch brought news to code that was read before */
	int32_t depth;			   /* of sp below its value at the entry */
	int32_t slot;			   /* where the address is saved, from that same value */
	uint32_t copies;		   /* the registers that hold a copy of x29 */
	int32_t variable;		   /* where another copy is stored, like `slot` */
	uint8_t arrives[FOLLOWED_MAX / 8]; /* the instructions that a branch reaches with the address in x30 */
};

static bool arrives_at(const struct tracker *tracker, size_t offset)
{
	size_t index = offset / INSN_SIZE;

	return index < FOLLOWED_MAX && tracker->arrives[index / 8] >> index % 8 & 1;
}

static void note_arrival(struct tracker *tracker, const struct insn *branch)
{
	size_t offset = branch->target - tracker->function.address, index = offset / INSN_SIZE;

	if (offset >= tracker->function.size || index >= FOLLOWED_MAX || arrives_at(tracker, offset))
		return;
	tracker->arrives[index / 8] |= 1 << index % 8;
	tracker->again |= branch->target <= branch->address;
}

/* Where an access's nth register lies, from sp at the entry. */
static int32_t place_of(const struct tracker *tracker, const struct access *access, unsigned n)
{
	int32_t offset = access->offset + (int32_t)n * access->size;

	if (access->base == X29 && tracker->has_record && tracker->slot != UNKNOWN)
		return tracker->slot - 8 + offset;
	return access->base == SP && tracker->depth != UNKNOWN ? offset - tracker->depth : UNKNOWN;
}

/* Saving the address once, on the stack or on a shadow call stack, and loading it back are no use of it. */
static bool uses_address(struct tracker *tracker, const struct insn *insn)
{
	const struct access *access = &insn->access;
	bool uses = tracker->in_x30 && insn->reads & BIT_OF(X30) && insn->flow != FLOW_RETURN &&
		    insn->flow != FLOW_JUMP_INDIRECT;
	bool restores = false;

	for (unsigned n = 0; n < access->count && access->size == 8; n++) {
		int32_t place = place_of(tracker, access, n);

		if (access->loads && place != UNKNOWN && place == tracker->slot) {
			restores = access->data[n] == X30;
			uses |= !restores;
		} else if (!access->loads && access->data[n] == X30 && tracker->in_x30) {
			if (access->base == SP && tracker->slot == UNKNOWN)
				tracker->slot = place;
			uses = access->base == SP ? place != UNKNOWN && place != tracker->slot
						  : access->base != X18 || !(insn->writes & BIT_OF(X18));
		}
	}
	if (insn->writes & BIT_OF(X30))
		tracker->in_x30 = restores;
	return uses || insn->word == HINT(HINT_XPACLRI) || insn_is(insn, 0xffffffe0, WORD_XPACI);
}

/* Without optimisation, __builtin_frame_address(0) goes from x29 through registers and a variable. */
static bool uses_address_by_copy(struct tracker *tracker, const struct insn *insn)
{
	const struct access *access = &insn->access;
	uint32_t holders = tracker->copies | BIT_OF(X29), gained = 0;

	if (insn_is(insn, 0xfffffc00, WORD_ADD | 8 << 10) && tracker->copies & BIT_OF(insn_rn(insn)))
		return true;
	if (insn_is(insn, 0xffe0ffe0, WORD_MOV) && holders & BIT_OF(insn_bits(insn, 20, 16)))
		gained = BIT_OF(insn_rd(insn));
	if (access->count == 1 && access->size == 8) {
		int32_t place = place_of(tracker, access, 0);
		bool is_variable = place != UNKNOWN && place == tracker->variable;

		if (tracker->copies & BIT_OF(access->base) && access->offset == 8)
			return true;
		if (access->loads)
			gained = is_variable ? BIT_OF(access->data[0]) : 0;
		else if (holders & BIT_OF(access->data[0]))
			tracker->variable = place;
		else if (is_variable)
			tracker->variable = UNKNOWN;
	}
	tracker->copies = insn->flow == FLOW_NEXT ? ((tracker->copies & ~insn->writes) | gained) & ~BIT_OF(SP) : 0;
	return false;
}

static void follow_stack(struct tracker *tracker, const struct insn *insn)
{
	if (insn_is(insn, 0xffc003ff, 0x91000000 | SP << 5 | X29) && tracker->depth != UNKNOWN)
		tracker->has_record |= (int32_t)insn_bits(insn, 21, 10) + 8 - tracker->depth == tracker->slot;
	if (insn->writes & BIT_OF(SP))
		tracker->depth =
			insn->sp_change && tracker->depth != UNKNOWN && tracker->depth < 1 << 30 && tracker->depth >= 0
				? tracker->depth - insn->sp_change
				: UNKNOWN;
	/* addvl and addpl */
	if (insn_is(insn, 0xffa0f81f, 0x04205000 | SP))
		tracker->depth = UNKNOWN;
}

/*
 * Some compilers describe only the end of a prologue, so the unwind table is asked only where it or the flow changes.
 */
static bool pass_finds_use(struct tracker *tracker, const struct cfa_row *rows, size_t row_count)
{
	struct insn insn = {.flow = FLOW_NEXT};

	tracker->in_x30 = true;
	tracker->again = false;
	tracker->depth = 0;
	for (size_t at = 0, row = 0; at + INSN_SIZE <= tracker->function.size; at += INSN_SIZE) {
		bool lost = !insn_falls_through(&insn), news = false;

		for (; row < row_count && rows[row].offset <= at; row++)
			news = true;
		if (row_count > 1 && (news || lost) && row && rows[row - 1].reg == DWARF_SP)
			tracker->depth = rows[row - 1].cfa_offset;
		else if (lost)
			tracker->depth = UNKNOWN;
		tracker->in_x30 = (tracker->in_x30 && !lost) || tracker->is_leaf || arrives_at(tracker, at);
		decode(tracker->function, at, &insn);
		if (uses_address(tracker, &insn) || (tracker->has_record && uses_address_by_copy(tracker, &insn)))
			return true;
		follow_stack(tracker, &insn);
		if (tracker->in_x30 && insn_jumps(&insn))
			note_arrival(tracker, &insn);
	}
	return false;
}

static bool reads_caller(struct code_view function, const struct cfa_row *rows, size_t row_count, bool is_leaf)
{
	struct tracker tracker;

	memset(&tracker, 0,
	       offsetof(struct tracker, arrives) + MIN(function.size / INSN_SIZE / 8 + 1, sizeof tracker.arrives));
	tracker.function = function;
	tracker.is_leaf = is_leaf;
	tracker.slot = tracker.variable = UNKNOWN;
	for (int pass = 0; pass == 0 || (tracker.again && !is_leaf && pass < PASSES_MAX); pass++)
		if (pass_finds_use(&tracker, rows, row_count))
			return true;
	return false;
}

unsigned arch_scan_function(struct code_view function, const struct cfa_row *rows, size_t row_count,
			    jump_visitor *visit, void *context)
{
	uint32_t written = 0;
	unsigned facts = 0;
	bool runs_on = true;
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += INSN_SIZE) {
		written |= insn.writes;
		if (insn.flow == FLOW_JUMP_INDIRECT)
			facts |= FACT_JUMPS_UNKNOWN;
		if (insn_jumps(&insn) && insn.target - function.address >= function.size)
			visit(context, insn.target);
		/* A compiler ends a function with a call only when that does not return. */
		runs_on = insn_falls_through(&insn) && !(insn_calls(&insn) && row_count);
	}
	if (reads_caller(function, rows, row_count, !(written & BIT_OF(X30))))
		facts |= FACT_READS_CALLER;
	return facts | (runs_on ? FACT_FALLS_THROUGH : 0);
}

/* An entry works in x16 and x17 only, and ends with `br x17`. The first also pushes x16 and x30. */
bool arch_is_plt(struct code_view code)
{
	struct insn insn;

	for (size_t at = 0; at < 32 && decode(code, at, &insn); at += INSN_SIZE) {
		if (insn.flow != FLOW_NEXT)
			return at && insn.flow == FLOW_JUMP_INDIRECT && insn_rn(&insn) == X17 && code.size % 8 == 0;
		if (insn.writes & ~(BIT_OF(X16) | BIT_OF(X17) | BIT_OF(SP)) ||
		    insn.reads & ~(BIT_OF(X16) | BIT_OF(X30) | BIT_OF(SP)))
			return false;
	}
	return false;
}

size_t arch_padding(struct code_view gap)
{
	struct insn insn;
	size_t at = 0;

	while (decode(gap, at, &insn) && (insn.word == HINT(HINT_NOP) || !insn.word))
		at += INSN_SIZE;
	return at;
}

/* No patch covers a second instruction, so nothing needs to know what branches where. */
void arch_scan_references(struct code_view text, enum reference_kinds kinds, reference_visitor *visit, void *context)
{
	(void)text;
	(void)kinds;
	(void)visit;
	(void)context;
}

/* An address is made by adr, or by adrp and a later add. */
void arch_scan_mentions(struct code_view function, reference_visitor *visit, void *context)
{
	uintptr_t pages[SP + 1] = {0};
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += INSN_SIZE) {
		if (insn_jumps(&insn) || insn.flow == FLOW_CALL)
			visit(context, insn.target, false, insn.address);
		else if (insn_is_address(&insn) && insn_bits(&insn, 31, 31))
			pages[insn_rd(&insn)] = insn.target;
		else if (insn_is_address(&insn))
			visit(context, insn.target, true, insn.address);
		else if (insn_is(&insn, 0xffc00000, WORD_ADD) && pages[insn_rn(&insn)])
			visit(context, pages[insn_rn(&insn)] + insn_bits(&insn, 21, 10), true, insn.address);
		else if (insn_is(&insn, 0xffc00000, WORD_LOAD_DOUBLEWORD) && pages[insn_rn(&insn)])
			visit(context, pages[insn_rn(&insn)] + 8 * insn_bits(&insn, 21, 10), true, insn.address);
	}
}

size_t arch_cancellation_window(struct code_view function)
{
	bool numbered = false;
	struct insn insn;
	size_t at = decode(function, 0, &insn) && (insn_is_bti(&insn) || insn.word == HINT(HINT_NOP)) ? INSN_SIZE : 0;

	if (!decode(function, at, &insn) || !insn.access.loads || insn.access.base != X0 || insn.access.offset)
		return 0;
	for (; decode(function, at, &insn) && insn_falls_through(&insn) && !insn_calls(&insn); at += INSN_SIZE) {
		if (insn_is_syscall(&insn))
			return numbered ? at + INSN_SIZE : 0;
		numbered |= insn.word == WORD_MOV_X8_X1;
	}
	return 0;
}
