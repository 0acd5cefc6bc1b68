/*
 * The ELFv2 calling convention, and DWARF's register numbers. Every parameter has a place in one list of doublewords,
 * even if it goes in a floating-point register. The first eight of those are r3 to r10, and the rest are on the stack.
 */
#include "arch/calls.h"

#include <stdio.h>

#include "base/util.h"
#include "decode.h"

enum { INTEGER_ARGUMENTS = 8, FLOAT_ARGUMENTS = 13, VECTOR_ARGUMENTS = 12, REGISTERS_MAX = 8 };
enum { DWARF_R3 = 3, DWARF_R4, DWARF_F0 = 32, DWARF_F1, DWARF_LR = 65, DWARF_CTR, DWARF_V0 = 77, DWARF_V2 = 79 };
enum { FRAME_HEADER = 32, BYTES_IN_REGISTERS = 8 * INTEGER_ARGUMENTS };

/* DWARF does not say which long double a program has, so this takes it to be the system's. */
#ifdef __LONG_DOUBLE_IEEE128__
#define PAIRS_OF_DOUBLES 0
#else
#define PAIRS_OF_DOUBLES CLASS_LONG_DOUBLE
#endif

/* How a value is spread over floating-point or vector registers. `count` is 0 if it is not. */
struct spread {
	unsigned count, size;
};

static struct spread spread_of(const struct value_shape *shape)
{
	struct spread spread = {shape->element_count, shape->element_size};

	if (shape->classes & PAIRS_OF_DOUBLES)
		spread = (struct spread){2 * spread.count, 8};
	if (shape->form == SHAPE_BY_REFERENCE || shape->classes == CLASS_INTEGER || spread.count > REGISTERS_MAX ||
	    (shape->classes == CLASS_VECTOR && spread.size != 16))
		spread.count = 0;
	return spread;
}

void arch_place_result(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	struct spread spread = spread_of(shape);

	if (shape->form == SHAPE_UNKNOWN) {
		call->is_lost = true;
	} else if (spread.count) {
		for (unsigned i = 0; i < spread.count; i++)
			placement_add(placement, HOME_REGISTER, (spread.size == 16 ? DWARF_V2 : DWARF_F1) + i,
				      spread.size);
	} else if (shape->form == SHAPE_BY_REFERENCE || shape->size > 16) {
		call->stack += 8;
		*placement = (struct placement){true, 1, {{HOME_ARGUMENT, 0, 8, .is_from_entry = true}}};
	} else {
		placement_add(placement, HOME_RESULT, 0, MIN(shape->size, 8));
		if (shape->size > 8)
			placement_add(placement, HOME_REGISTER, DWARF_R4, shape->size - 8);
	}
}

/* Places `size` bytes from `at` in the list. */
static void place_in_list(uint64_t at, uint64_t size, struct placement *placement)
{
	uint64_t end = at + size;

	for (; at < MIN(end, BYTES_IN_REGISTERS); at = align_down(at + 8, 8))
		placement_add(placement, at % 8 ? HOME_NONE : HOME_ARGUMENT, at / 8, MIN(end - at, 8 - at % 8));
	if (at < end)
		placement_add(placement, HOME_STACK, at - BYTES_IN_REGISTERS, end - at);
}

static void place_value(struct call_state *call, uint64_t size, struct spread spread, struct placement *placement)
{
	bool are_vectors = spread.size == 16;
	unsigned *used = are_vectors ? &call->vectors : &call->floats;
	uint64_t count = MIN(spread.count, (are_vectors ? VECTOR_ARGUMENTS : FLOAT_ARGUMENTS) - *used);
	uint64_t placed = count * spread.size;

	/* When registers run out, the doubleword that has the first float left over is passed whole. */
	if (placed < size)
		placed = align_down(placed, 8);
	for (unsigned i = 0; (uint64_t)i * spread.size < placed; i++)
		placement_add(placement, HOME_REGISTER, (are_vectors ? DWARF_V2 : DWARF_F1) + *used + i, spread.size);
	*used += count;
	place_in_list(call->stack + placed, size - placed, placement);
	call->stack += align_up(size, 8);
}

void arch_place_parameter(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	struct spread spread = spread_of(shape);
	bool is_wide_integer = shape->form == SHAPE_SCALAR && shape->classes == CLASS_INTEGER && shape->size == 16;

	/* Compilers disagree on whether an __int128 skips a doubleword to be aligned. */
	if (shape->form == SHAPE_UNKNOWN || (is_wide_integer && call->stack % 16)) {
		call->is_lost = true;
		return;
	}
	if (shape->form == SHAPE_BY_REFERENCE) {
		placement->is_indirect = true;
		place_value(call, 8, spread, placement);
		return;
	}
	if (spread.count ? spread.size == 16 : shape->alignment >= 16)
		call->stack = align_up(call->stack, 16);
	if (shape->form == SHAPE_COMPLEX) {
		spread.count /= 2;
		place_value(call, shape->size / 2, spread, placement);
		place_value(call, shape->size / 2, spread, placement);
	} else {
		place_value(call, shape->size, spread, placement);
	}
}

bool arch_dwarf_register(uint64_t number, struct dwarf_register *found)
{
	*found =
		(struct dwarf_register){.argument = number - DWARF_R3 < INTEGER_ARGUMENTS ? (int)number - DWARF_R3 : -1,
					.is_vector = number - DWARF_V0 < 32,
					.widens_floats = number - DWARF_F0 < 32};
	if (number < DWARF_F0)
		snprintf(found->name, sizeof found->name, "r%u", (uint8_t)number);
	else if (found->widens_floats)
		snprintf(found->name, sizeof found->name, "f%u", (uint8_t)(number - DWARF_F0));
	else if (found->is_vector)
		snprintf(found->name, sizeof found->name, "v%u", (uint8_t)(number - DWARF_V0));
	else if (number == DWARF_LR || number == DWARF_CTR)
		snprintf(found->name, sizeof found->name, "%s", number == DWARF_LR ? "lr" : "ctr");
	return found->name[0];
}

int64_t arch_stack_arguments_offset(void)
{
	return FRAME_HEADER + BYTES_IN_REGISTERS;
}

#define WORD_RETURN 0x4e800020
#define BRANCH_LINKS 1

enum result_use arch_result_use(const uint8_t *code, size_t size)
{
	struct insn insn;

	if (!decode((struct code_view){code, size}, 0, &insn))
		return RESULT_MAY_BE_READ;
	if (insn.reads & GPR(R3))
		return RESULT_READ;
	if (insn.flow == FLOW_INDIRECT)
		return insn.word == WORD_RETURN ? RESULT_RETURNED : RESULT_MAY_BE_READ;
	if (insn.touch == TOUCH_MORE || (insn.flow == FLOW_DIRECT && insn.word & BRANCH_LINKS))
		return RESULT_MAY_BE_READ;
	return insn.writes & GPR(R3) ? RESULT_OVERWRITTEN : RESULT_UNTOUCHED;
}

const struct go_convention go_convention = {0};

unsigned arch_go_effects(const char *text)
{
	(void)text;
	return 0;
}
