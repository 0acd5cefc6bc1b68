#include "core/unwind/expression.h"

#include "arch/common/dwarf.h"
#include "core/elf/cursor.h"

#define VALUES_MAX 16
#define OPERATIONS_MAX 1000 /* it can branch backwards */

struct machine {
	struct bytes operations;
	struct cursor cursor; /* its `failed` stands for every fault */
	const struct registers *registers;
	struct stack_memory *memory;
	uint64_t values[VALUES_MAX];
	size_t count;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->count < VALUES_MAX)
		machine->values[machine->count++] = value;
	else
		machine->cursor.failed = true;
}

static uint64_t peek(struct machine *machine, size_t below)
{
	machine->cursor.failed |= below >= machine->count;
	return below < machine->count ? machine->values[machine->count - 1 - below] : 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);

	machine->count -= machine->count > 0;
	return value;
}

static uint64_t register_plus_offset(struct machine *machine, uint64_t column)
{
	uintptr_t value = 0;

	machine->cursor.failed |= !register_get(machine->registers, unwind_index(column), &value);
	return value + take_leb(&machine->cursor, true);
}

/* From the aligned word that holds it. */
static uint64_t load(struct machine *machine, uintptr_t address, size_t size)
{
	size_t inset = address % sizeof address;
	uintptr_t word = 0;

	if (!size || inset + size > sizeof word || !stack_memory_read(machine->memory, address - inset, &word)) {
		machine->cursor.failed = true;
		return 0;
	}
	return word >> 8 * inset & UINT64_MAX >> (64 - 8 * size);
}

static void branch_if(struct machine *machine, bool is_taken)
{
	int64_t distance = sign_extend(take_fixed(&machine->cursor, 2), 16);

	if (is_taken)
		machine->cursor.at = cursor_at(machine->operations, (uintptr_t)machine->cursor.at + distance).at;
}

static uint64_t combine(struct machine *machine, uint8_t op)
{
	uint64_t b = pop(machine), a = pop(machine);
	int order = COMPARE((int64_t)a, (int64_t)b);

	switch (op) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (int64_t)a >> MIN(b, 63);
	case DW_OP_eq:
	case DW_OP_ne:
		return (order == 0) == (op == DW_OP_eq);
	case DW_OP_lt:
	case DW_OP_ge:
		return (order < 0) == (op == DW_OP_lt);
	case DW_OP_gt:
	case DW_OP_le:
		return (order > 0) == (op == DW_OP_gt);
	default:
		machine->cursor.failed = true;
		return 0;
	}
}

/* Each size has two opcodes, of which the odd one is signed. */
static uint64_t take_constant(struct cursor *cursor, uint8_t op)
{
	size_t size = op < DW_OP_const2u ? 1 : op < DW_OP_const4u ? 2 : op < DW_OP_const8u ? 4 : 8;
	uint64_t value = take_fixed(cursor, size);

	return op % 2 ? (uint64_t)sign_extend(value, 8 * size) : value;
}

/* For the operations that push one value. */
static uint64_t compute(struct machine *machine, uint8_t op)
{
	struct cursor *cursor = &machine->cursor;

	switch (op) {
	case DW_OP_lit(0)... DW_OP_lit(31):
		return op - DW_OP_lit(0);
	case DW_OP_const1u ... DW_OP_const8s:
		return take_constant(cursor, op);
	case DW_OP_constu:
	case DW_OP_consts:
		return take_leb(cursor, op == DW_OP_consts);
	case DW_OP_breg(0)... DW_OP_breg(31):
		return register_plus_offset(machine, op - DW_OP_breg(0));
	case DW_OP_bregx:
		return register_plus_offset(machine, take_leb(cursor, false));
	case DW_OP_dup:
	case DW_OP_over:
		return peek(machine, op == DW_OP_over);
	case DW_OP_pick:
		return peek(machine, take_fixed(cursor, 1));
	case DW_OP_deref:
		return load(machine, pop(machine), sizeof(uintptr_t));
	case DW_OP_deref_size:
		return load(machine, pop(machine), take_fixed(cursor, 1));
	case DW_OP_plus_uconst:
		return pop(machine) + take_leb(cursor, false);
	case DW_OP_neg:
		return -pop(machine);
	case DW_OP_not:
		return ~pop(machine);
	default:
		return combine(machine, op);
	}
}

static void swap(struct machine *machine)
{
	uint64_t top = pop(machine), second = pop(machine);

	push(machine, top);
	push(machine, second);
}

bool unwind_expression(struct bytes operations, const struct registers *registers, struct stack_memory *memory,
		       uintptr_t *value)
{
	struct machine machine = {operations, cursor_over(operations), registers, memory, {*value}, 1};
	struct cursor *cursor = &machine.cursor;

	for (int left = OPERATIONS_MAX; left && !cursor->failed && cursor->at < cursor->end; left--) {
		uint8_t op = *take(cursor, 1);

		if (op == DW_OP_skip || op == DW_OP_bra)
			branch_if(&machine, op == DW_OP_skip || pop(&machine));
		else if (op == DW_OP_drop)
			pop(&machine);
		else if (op == DW_OP_swap)
			swap(&machine);
		else if (op != DW_OP_nop)
			push(&machine, compute(&machine, op));
	}
	*value = pop(&machine);
	return operations.size && !cursor->failed && cursor->at == cursor->end;
}
