/* The AAPCS64 calling convention, and DWARF's register numbers. */
#include "arch/calls.h"

#include <stdio.h>

#include "base/util.h"
#include "decode.h"

enum { INTEGER_ARGUMENTS = 8, FLOAT_ARGUMENTS = 8, ELEMENTS_MAX = 4 };
enum { DWARF_X1 = 1, DWARF_X8 = 8, DWARF_SP = 31, DWARF_V0 = 64 };

/* Then each element has a vector register to itself. */
static bool is_homogeneous(const struct value_shape *shape)
{
	return shape->form != SHAPE_BY_REFERENCE && shape->element_count && shape->element_count <= ELEMENTS_MAX &&
	       shape->classes != CLASS_INTEGER &&
	       (shape->classes != CLASS_VECTOR || shape->element_size == 8 || shape->element_size == 16);
}

static bool is_indirect(const struct value_shape *shape)
{
	return shape->form == SHAPE_BY_REFERENCE || (shape->size > 16 && !is_homogeneous(shape));
}

static void place_elements(unsigned first, const struct value_shape *shape, struct placement *placement)
{
	for (unsigned i = 0; i < shape->element_count; i++)
		placement_add(placement, HOME_REGISTER, DWARF_V0 + first + i, shape->element_size);
}

void arch_place_result(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	(void)call; /* a result's address has a register of its own */
	if (shape->form == SHAPE_UNKNOWN)
		return;
	if (is_indirect(shape)) {
		*placement = (struct placement){true, 1, {{HOME_REGISTER, DWARF_X8, 8, .is_from_entry = true}}};
	} else if (is_homogeneous(shape)) {
		place_elements(0, shape, placement);
	} else {
		placement_add(placement, HOME_RESULT, 0, MIN(shape->size, 8));
		if (shape->size > 8)
			placement_add(placement, HOME_REGISTER, DWARF_X1, shape->size - 8);
	}
}

void arch_place_parameter(struct call_state *call, const struct value_shape *shape, struct placement *placement)
{
	uint64_t size = is_indirect(shape) ? 8 : shape->size;
	uint64_t alignment = !is_indirect(shape) && shape->alignment >= 16 ? 16 : 8;

	if (shape->form == SHAPE_UNKNOWN) {
		call->is_lost = true;
		return;
	}
	placement->is_indirect = is_indirect(shape);
	if (is_homogeneous(shape)) {
		unsigned first = call->floats;

		call->floats += shape->element_count;
		if (call->floats <= FLOAT_ARGUMENTS) {
			place_elements(first, shape, placement);
			return;
		}
	} else {
		unsigned first = align_up(call->integers, alignment / 8);

		call->integers = first + (size + 7) / 8;
		if (call->integers <= INTEGER_ARGUMENTS) {
			for (uint64_t at = 0; at < size; at += 8)
				placement_add(placement, HOME_ARGUMENT, first + at / 8, MIN(size - at, 8));
			return;
		}
	}
	call->stack = align_up(call->stack, alignment);
	placement_add(placement, HOME_STACK, call->stack, size);
	call->stack += size;
}

bool arch_dwarf_register(uint64_t number, struct dwarf_register *found)
{
	*found = (struct dwarf_register){"sp", number < INTEGER_ARGUMENTS ? (int)number : -1, number - DWARF_V0 < 32};
	if (number < DWARF_SP)
		snprintf(found->name, sizeof found->name, "x%u", (uint8_t)number);
	else if (found->is_vector)
		snprintf(found->name, sizeof found->name, "v%u", (uint8_t)(number - DWARF_V0));
	return number <= DWARF_SP || found->is_vector;
}

int64_t arch_stack_arguments_offset(void)
{
	return 0;
}

enum result_use arch_result_use(const uint8_t *code, size_t size)
{
	struct insn insn;

	if (!decode((struct code_view){code, size}, 0, &insn) || insn_calls(&insn))
		return RESULT_MAY_BE_READ;
	if (insn.flow == FLOW_RETURN)
		return RESULT_RETURNED;
	if (insn.reads & BIT_OF(X0))
		return RESULT_READ;
	if (!insn.plain)
		return RESULT_MAY_BE_READ;
	return insn.writes & BIT_OF(X0) ? RESULT_OVERWRITTEN : RESULT_UNTOUCHED;
}

#define X_PLACE(n) ((n) < INTEGER_ARGUMENTS ? 8 * (size_t)(n) : offsetof(struct frame, x8) + 8 * (size_t)((n) % 8))
#define X_PLACES(n) X_PLACE(n), X_PLACE((n) + 1), X_PLACE((n) + 2), X_PLACE((n) + 3)

/* The first word above the stack pointer is for the caller's link register. */
const struct go_convention go_convention = {16, 16, DWARF_V0, 8, {X_PLACES(0), X_PLACES(4), X_PLACES(8), X_PLACES(12)}};

/* No instruction writes only a part of an integer register. */
unsigned arch_go_effects(const char *text)
{
	return strstr(text, " d0") || strstr(text, " s0") ? GO_USES_FIRST_FLOAT : 0;
}
