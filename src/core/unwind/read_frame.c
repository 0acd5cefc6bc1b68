#include "core/unwind/read_frame.h"

#include "arch/common/dwarf.h"
#include "arch/stack_effect.h"
#include "base/syscalls.h"
#include "core/hit/site_table.h"
#include "core/unwind/made_code.h"

#define INSTRUCTION_MAX 16
#define STEPS_MAX 4096
#define PENDING_MAX 24
#define SEEN_BITS 2048
#define PROLOGUE_REACH 2048
#define RUN_UP_TRIES 8
#define CALL_ALIGN 16 /* of the stack pointer */
#define RETURN_COLUMN (ARCH_CALL_PUSHES ? ARCH_DWARF_PC : UNWIND_FP + 1)

bool frames_are_read;

/* Offsets count from the stack pointer at the frame's pc; or from its frame pointer, if `sp` is SP_FROM_FP. */
struct path {
	uintptr_t pc;
	int32_t offset, offset_at_call;
	int32_t slots[KEPT_REGISTERS];
	uint8_t sp;
	bool has_called, has_slot[KEPT_REGISTERS];
	uint8_t stores[KEPT_REGISTERS]; /* by a function that it has jumped to, which loads them again */
};

struct reader {
	uintptr_t readable[2]; /* pages: an even one and an odd one */
};

static bool can_read(struct reader *reader, uintptr_t address)
{
	uintptr_t page = align_down(address, PAGE_MIN), *known = &reader->readable[page / PAGE_MIN % 2];

	if (*known != page && is_readable(page))
		*known = page;
	return page && *known == page;
}

/* As it was before we patched it. */
static bool read_instruction(struct reader *reader, uintptr_t pc, struct stack_effect *effect)
{
	uint8_t bytes[INSTRUCTION_MAX];
	size_t size = 0;

	for (; size < sizeof bytes && can_read(reader, pc + size); size++)
		bytes[size] = ((const volatile uint8_t *)pc)[size];
	for (uintptr_t at = pc - ARCH_PATCH_MAX + UNWIND_PC_ALIGN; at <= pc; at += UNWIND_PC_ALIGN) {
		const struct site *site = site_find(at);

		for (size_t i = pc - at; site && i < site->patch.length && at + i - pc < size; i++)
			bytes[at + i - pc] = site->patch.original[i];
	}
	return arch_stack_effect((struct code_view){bytes, size, pc}, effect);
}

/* Returns false where the frame pointer is used after it was loaded. */
static bool follow_effect(struct path *path, const struct stack_effect *effect)
{
	if (effect->sp == SP_FROM_FP && (path->has_slot[KEPT_FP] || path->stores[KEPT_FP]))
		return false;
	if (effect->sp != SP_ADDS)
		path->sp = effect->sp;
	if (effect->sp == SP_FROM_FP)
		path->offset = 0;
	for (size_t i = 0; i < KEPT_REGISTERS; i++) {
		if (effect->kept[i].is_loaded && !path->stores[i]) {
			path->has_slot[i] = true;
			path->slots[i] = path->offset + effect->kept[i].offset;
		}
		path->stores[i] += effect->kept[i].is_stored - (effect->kept[i].is_loaded && path->stores[i]);
	}
	if (effect->flow == STEP_CALLS && !path->has_called && !path->stores[KEPT_RETURN]) {
		path->has_called = true;
		path->offset_at_call = path->offset;
	}
	path->offset += effect->amount;
	path->pc += effect->length;
	return true;
}

/* A path that has run past a call which never returns ends in the next function, and there these do not hold. */
static bool is_plausible(const struct path *path, int32_t alignment)
{
	int32_t size = path->offset + ARCH_CALL_PUSHES - path->offset_at_call;

	if (path->sp == SP_LOST || path->offset < 0)
		return false;
	if (path->sp == SP_FROM_FP)
		return path->has_slot[KEPT_FP];
	return !path->has_called ||
	       (size > 0 && size % alignment == 0 && (ARCH_CALL_PUSHES || path->has_slot[KEPT_RETURN]));
}

static bool is_first_visit(uint8_t seen[SEEN_BITS / 8], uintptr_t pc)
{
	size_t bit = hash_word(pc) % SEEN_BITS;
	bool is_first = !(seen[bit / 8] >> bit % 8 & 1);

	seen[bit / 8] |= 1 << bit % 8;
	return is_first;
}

static bool find_return(struct reader *reader, struct path *path, int32_t alignment)
{
	struct path pending[PENDING_MAX];
	uint8_t seen[SEEN_BITS / 8];
	struct stack_effect effect;
	size_t count = 0;

	for (size_t i = 0; i < sizeof seen; i++)
		((volatile uint8_t *)seen)[i] = 0;
	for (int steps = 0; steps < STEPS_MAX; steps++) {
		bool goes_on = read_instruction(reader, path->pc, &effect) && follow_effect(path, &effect);

		if (goes_on && effect.flow == STEP_RETURNS && is_plausible(path, alignment))
			return true;
		if (goes_on && effect.flow == STEP_BRANCHES && count < PENDING_MAX &&
		    is_first_visit(seen, effect.target)) {
			pending[count] = *path;
			pending[count++].pc = effect.target;
		}
		if (goes_on && effect.flow == STEP_JUMPS) {
			path->pc = effect.target;
			goes_on = is_first_visit(seen, effect.target);
		}
		if (goes_on && effect.flow < STEP_RETURNS)
			continue;
		if (!count)
			break;
		*path = pending[--count];
	}
	return false;
}

/*
 * Goes straight through the code before `pc`. A function starts after a return, or where the stack grows again after
 * the flow has turned. Offsets count from the stack pointer there. Returns false if it sees no start, or misses `pc`.
 */
static bool read_up_to(struct reader *reader, uintptr_t at, uintptr_t pc, struct path *path)
{
	bool has_start = false, has_turned = false;
	struct stack_effect effect;

	for (; at < pc; at += effect.length) {
		/* A hop of ours may lie in the padding between two functions. */
		if (made_code_find(at) || !read_instruction(reader, at, &effect)) {
			effect.length = UNWIND_PC_ALIGN;
			has_turned = true;
			continue;
		}
		if (effect.flow == STEP_RETURNS || (has_turned && effect.sp == SP_ADDS && effect.amount < 0)) {
			*path = (struct path){0};
			has_start = true;
			has_turned = false;
		}
		for (size_t i = 0; i < KEPT_REGISTERS; i++) {
			path->slots[i] =
				effect.kept[i].is_stored ? path->offset + effect.kept[i].offset : path->slots[i];
			path->has_slot[i] |= effect.kept[i].is_stored;
		}
		path->offset += effect.sp == SP_ADDS && !has_turned ? effect.amount : 0;
		path->sp = effect.sp == SP_LOST ? SP_LOST : path->sp;
		has_turned |= effect.flow != STEP_ON;
	}
	return at == pc && has_start;
}

/* gcc leaves the stack unaligned for a callee that does not mind. Then the way out must undo just what came before. */
static bool find_unaligned_return(struct reader *reader, uintptr_t pc, struct path *path)
{
	struct path onward = {.pc = pc, .has_called = true};

	if (path->sp == SP_LOST || !find_return(reader, &onward, sizeof(uintptr_t)) || onward.sp == SP_FROM_FP ||
	    onward.offset != -path->offset)
		return false;
	*path = onward;
	return true;
}

/* A function that never returns, and calls without having made a frame, is the outermost. */
static enum code_kind read_prologue(struct reader *reader, uintptr_t pc, struct path *path)
{
	bool is_read = false;

	for (uintptr_t tries = 0; !is_read && tries < RUN_UP_TRIES; tries++)
		is_read = read_up_to(reader, pc - PROLOGUE_REACH + tries * UNWIND_PC_ALIGN, pc, path);
	if (!is_read || (path->sp == SP_LOST && path->has_slot[KEPT_FP]))
		return CODE_CHAIN;
	if (find_unaligned_return(reader, pc, path))
		return CODE_TABLE;
	if (path->sp == SP_LOST || path->offset >= 0 || (!ARCH_CALL_PUSHES && !path->has_slot[KEPT_RETURN]))
		return CODE_BASE;
	path->offset = -path->offset;
	for (size_t i = 0; i < KEPT_REGISTERS; i++)
		path->slots[i] += path->offset;
	return (path->offset + ARCH_CALL_PUSHES) % CALL_ALIGN ? CODE_CHAIN : CODE_TABLE;
}

/* Returns the target, or 0, of the forward branch that leads nearest to `pc`. `other_way` is what follows it. */
static uintptr_t find_branch_toward(struct reader *reader, uintptr_t pc, uintptr_t *other_way)
{
	struct stack_effect effect;
	uintptr_t nearest = 0;

	for (uintptr_t at = pc - PROLOGUE_REACH; at < pc; at += effect.length) {
		if (made_code_find(at) || !read_instruction(reader, at, &effect)) {
			effect.length = UNWIND_PC_ALIGN;
		} else if (effect.flow == STEP_BRANCHES && effect.target > MAX(at, nearest) && effect.target < pc) {
			nearest = effect.target;
			*other_way = at + effect.length;
		}
	}
	return nearest;
}

/* A call that never returns is often put behind its function's return. The branch to it had the same frame. */
static bool find_return_past_branch(struct reader *reader, uintptr_t pc, struct path *path)
{
	struct stack_effect effect;
	uintptr_t at;

	*path = (struct path){.has_called = true};
	for (at = find_branch_toward(reader, pc, &path->pc); at && at < pc; at += effect.length) {
		if (!read_instruction(reader, at, &effect) || effect.sp != SP_ADDS || effect.kept[KEPT_FP].is_stored ||
		    effect.flow != (at + effect.length < pc ? STEP_ON : STEP_CALLS))
			return false;
		path->offset -= effect.amount;
	}
	return at == pc && find_return(reader, path, CALL_ALIGN);
}

static uint8_t *put_number(uint8_t *at, uint32_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = number | 0x80;
	*at++ = number;
	return at;
}

static void make_fde(uintptr_t pc, struct path *path, struct frame_code *code)
{
	static const uint8_t columns[KEPT_REGISTERS] = {UNWIND_FP, RETURN_COLUMN};
	int32_t cfa = path->offset + ARCH_CALL_PUSHES;
	uint8_t *at = code->made_up;

	if (ARCH_CALL_PUSHES) {
		path->has_slot[KEPT_RETURN] = true;
		path->slots[KEPT_RETURN] = path->offset;
	}
	*at++ = DW_CFA_def_cfa;
	*at++ = path->sp == SP_FROM_FP ? UNWIND_FP : ARCH_DWARF_SP;
	at = put_number(at, cfa);
	for (size_t i = 0; i < KEPT_REGISTERS; i++) {
		if (!path->has_slot[i] || path->slots[i] >= cfa)
			continue;
		*at++ = DW_CFA_offset_extended;
		*at++ = columns[i];
		at = put_number(at, cfa - path->slots[i]);
	}
	code->fde = (struct fde){.start = pc - 1,
				 .size = 2,
				 .cie_program = {code->made_up, at - code->made_up},
				 .code_alignment = 1,
				 .data_alignment = -1,
				 .return_column = RETURN_COLUMN};
}

enum code_kind frame_read(uintptr_t pc, bool is_stopped, struct frame_code *code)
{
	struct path path = {.pc = pc, .has_called = !is_stopped};
	struct reader reader = {0};
	enum code_kind kind = CODE_TABLE;

	if (UNWIND_CHAIN == UNWIND_SP)
		return CODE_CHAIN;
	if (!find_return(&reader, &path, CALL_ALIGN) && (is_stopped || !find_return_past_branch(&reader, pc, &path)))
		kind = is_stopped ? CODE_CHAIN : read_prologue(&reader, pc, &path);
	if (kind == CODE_TABLE)
		make_fde(pc, &path, code);
	return kind;
}
