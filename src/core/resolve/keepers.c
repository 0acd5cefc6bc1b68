#include "core/resolve/keepers.h"

#include "arch/keeper.h"
#include "base/hash_map.h"
#include "base/util.h"
#include "core/modules/find_functions.h"
#include "core/resolve/last_values.h"

/* How many bytes of arguments may follow one whose address is taken, as by va_start(). The callers may show more. */
#define UNSEEN_ARGUMENTS 512
#define ARGUMENTS_MAX 65536
#define PROBING_LOOP_BYTES 32 /* of -fstack-clash-protection, which reserves a page at each pass */

_Static_assert(sizeof *keepers == KEEPER_SIZE && offsetof(struct keeper, stack_bytes) == KEEPER_STACK_BYTES &&
		       offsetof(struct keeper, kept) == KEEPER_KEPT,
	       "the assembly knows this layout");

/* What some functions do, taken together. */
struct survey {
	const struct module *module;
	struct vec targets; /* of the calls and jumps that leave them */
	uint32_t reads, writes;
	uint32_t stack_bytes;
	bool has_unseen_arguments;
	uintptr_t callee;     /* one to watch for, or 0 */
	uint32_t least_frame; /* the smallest known frame from which that is called, or 0 */
	bool works, returns, is_open, uses_unkept, failed;
};

static void note_stack_use(struct survey *survey, const struct step *step, const struct cfa_row *row)
{
	int64_t from_cfa = (int64_t)step->offset - row->cfa_offset;

	if (step->base < 0 || step->base != row->reg || from_cfa < 0)
		return;
	survey->stack_bytes = MAX(survey->stack_bytes, align_up(from_cfa + (step->size ?: UNSEEN_ARGUMENTS), 8));
	survey->has_unseen_arguments |= !step->size;
}

/* With a frame pointer, or no table, the frame's size is not given, so all that the code has reserved stands for it. */
static void note_frame(struct survey *survey, const struct cfa_row *row, uint32_t reserved)
{
	uint32_t size = row && row->reg == ARCH_DWARF_SP ? (uint32_t)row->cfa_offset : reserved;

	if (size)
		survey->least_frame = MIN(survey->least_frame ?: ARGUMENTS_MAX, size);
}

static void note_flow(struct survey *survey, const struct step *step, struct code_view code)
{
	if ((step->flow == STEP_JUMP || step->flow == STEP_CALL) && step->target - code.address >= code.size)
		survey->failed |= !vec_append(&survey->targets, &step->target, sizeof step->target);
	/* An indirect jump may be a switch, or a tail call that sets any result. */
	survey->writes |= step->flow == STEP_JUMP_INDIRECT ? UINT32_MAX : step->writes;
	survey->returns |= step->flow == STEP_RETURN || step->flow == STEP_JUMP_INDIRECT;
	survey->works |= !step->is_idle && step->flow != STEP_RETURN;
	survey->is_open |= step->flow == STEP_UNKNOWN;
}

static void read_function(struct survey *survey, const struct function *function)
{
	struct code_view code = function_code(survey->module, function);
	struct cfa_row row = {0, ARCH_CALL_PUSHES, ARCH_DWARF_SP};
	struct vec rows = {0};
	size_t at = 0, next_row = 0, reserved_at = SIZE_MAX;
	uint32_t reserved = 0;
	struct step step;
	struct fde fde;

	if (function_fde(survey->module, function->fde, &fde))
		survey->is_open |= !fde_rows(&fde, code.address, &rows);
	else
		note_stack_use(survey, &(struct step){.base = ARCH_DWARF_SP, .offset = ARCH_CALL_PUSHES}, &row);
	for (; arch_read_step(code, at, &step); at += step.length) {
		while (next_row < VEC_COUNT(&rows, struct cfa_row) &&
		       VEC_AT(&rows, struct cfa_row, next_row)->offset <= at)
			row = *VEC_AT(&rows, struct cfa_row, next_row++);
		note_stack_use(survey, &step, &row);
		note_flow(survey, &step, code);
		reserved = MIN((uint64_t)reserved + step.reserves, ARGUMENTS_MAX);
		reserved_at = step.reserves ? at : reserved_at;
		if (step.flow == STEP_JUMP && step.target - code.address == reserved_at &&
		    at - reserved_at < PROBING_LOOP_BYTES)
			reserved = ARGUMENTS_MAX;
		if (step.flow == STEP_CALL && step.target == survey->callee)
			note_frame(survey, function->fde ? &row : NULL, reserved);
		survey->reads |= step.reads;
		survey->uses_unkept |= step.uses_unkept;
	}
	survey->is_open |= at < code.size;
	vec_free(&rows);
}

/* A compiler knows nothing of a function that may leave its module, or call through a pointer. */
static void read_with_callees(struct survey *survey, const struct function *first)
{
	struct hash_map seen = {0};

	read_function(survey, first);
	for (size_t i = 0; !survey->is_open && !survey->failed && i < VEC_COUNT(&survey->targets, uintptr_t); i++) {
		const struct function *callee = function_at(survey->module, *VEC_AT(&survey->targets, uintptr_t, i));
		uint64_t *times = callee ? hash_map_put(&seen, function_start(survey->module, callee)) : NULL;

		survey->failed |= callee && !times;
		if (!times || (callee->flags & FUNCTION_FRAGMENT && arch_is_plt(function_code(survey->module, callee))))
			survey->is_open = true;
		else if (!(*times)++)
			read_function(survey, callee);
	}
	hash_map_free(&seen);
	vec_free(&survey->targets);
}

struct call_search {
	uintptr_t first, last;
	bool found;
};

static void note_call(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct call_search *search = context;

	(void)source;
	search->found |= !taken && target >= search->first && target <= search->last;
}

static bool has_direct_caller(const struct match *match)
{
	struct call_search search = {match->address - match->inset, match->address};

	EACH_FUNCTION(match->module, function)
		if (!search.found && function != match->function)
			arch_scan_mentions(function_code(match->module, function), note_call, &search);
	return search.found;
}

static struct survey read_callers(const struct match *match)
{
	struct survey callers = {match->module, .callee = match->address - match->inset};

	EACH_FUNCTION(match->module, function) {
		struct call_search search = {callers.callee, match->address};

		arch_scan_mentions(function_code(match->module, function), note_call, &search);
		if (search.found)
			read_function(&callers, function);
	}
	vec_free(&callers.targets);
	return callers;
}

static int read_replacement(uintptr_t address, struct survey *survey)
{
	struct module *module = module_at(address);
	int error = module ? functions_load(module) : 0;
	const struct function *function = module && !error ? function_at(module, address) : NULL;

	survey->module = module;
	if (function)
		read_function(survey, function);
	vec_free(&survey->targets);
	return error;
}

/* A thread may be in a keeper at any later time, so none is ever changed. */
static int take_keeper(struct keeper wanted, void **entry)
{
	size_t i = 0;

	while (i < KEEPERS_MAX && keepers[i].replacement && memcmp(&keepers[i], &wanted, sizeof wanted) != 0)
		i++;
	if (i == KEEPERS_MAX)
		return fail(ENOMEM, "over %d different replacements have had to keep their callers' registers",
			    KEEPERS_MAX);
	if (!keepers[i].replacement)
		keepers[i] = wanted;
	*entry = arch_keeper_entries + i * KEEPER_SIZE;
	return 0;
}

/*
 * A register that the function never writes holds its result only if that is an argument, returned where it came in.
 * The same code may be that of a function with no result, so the replacement, which has the same type, must tell.
 */
static bool returns_argument(const struct survey *original, uintptr_t replacement, uint32_t reg, bool has_result)
{
	struct last_values last = last_values(replacement, reg);

	if (last.kinds & LAST_RUBBISH || (has_result && !last.reads_argument))
		return false;
	if (!(last.kinds & LAST_USED))
		return last.kinds & LAST_MEANT;
	/* The value may be a leftover. But a function that ignores an argument has it only to return it. */
	return last.reads_argument && !(original->reads & reg);
}

static uint32_t find_kept(const struct survey *original, uintptr_t function, uintptr_t replacement)
{
	const struct result_registers *all = &arch_result_registers;
	uint32_t results = original->writes;
	bool has_result = false;

	if (!original->works)
		return 0;
	for (uint32_t reg = 1; reg <= all->arguments; reg <<= 1)
		has_result |= all->firsts & results & reg && last_values(function, reg).kinds == LAST_MEANT;
	for (uint32_t reg = 1; reg <= all->arguments; reg <<= 1) {
		bool is_first = all->firsts & reg;

		if (all->arguments & reg & ~results && (is_first || results & reg >> 1) &&
		    returns_argument(original, replacement, reg, has_result || !is_first))
			results |= reg;
	}
	return ~results;
}

int keeper_find(const struct match *match, void *replacement, void **entry)
{
	struct survey original = {match->module}, other = {0};
	uint32_t least_frame;
	int error;

	*entry = NULL;
	if (match->refusal.why || !match->function || !match->entry || module_is_system(match->module) ||
	    function_scan(match->module, match->function, NULL, NULL) & FACT_READS_CALLER)
		return 0;
	read_with_callees(&original, match->function);
	if (original.failed)
		return out_of_memory();
	if (original.is_open || !original.returns || !has_direct_caller(match))
		return 0;
	if (arch_has_unkept_registers() && (original.uses_unkept || read_callers(match).uses_unkept))
		return fail(ENOTSUP,
			    "it or a caller uses scalable vectors, and a replacement could spoil registers that "
			    "the caller keeps across the call; use an entry probe that skips the call");
	error = read_replacement((uintptr_t)replacement, &other);
	if (error)
		return error;
	/* A struct that is passed by value fits in the frame of every caller, and so much can be read above each. */
	least_frame = original.has_unseen_arguments || other.has_unseen_arguments ? read_callers(match).least_frame : 0;
	if (least_frame >= ARGUMENTS_MAX)
		return fail(ENOTSUP,
			    "it may take %d KB or more of arguments on the stack, too much to copy for a "
			    "replacement; use an entry probe that skips the call",
			    ARGUMENTS_MAX >> 10);
	other.stack_bytes = MAX(align_down(least_frame, 8), other.stack_bytes);
	return take_keeper((struct keeper){(uintptr_t)replacement, MAX(original.stack_bytes, other.stack_bytes),
					   find_kept(&original, match->address - match->inset, (uintptr_t)replacement)},
			   entry);
}
