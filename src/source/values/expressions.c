#include "source/values/expressions.h"

#include "arch/arch.h"
#include "arch/calls.h"
#include "base/util.h"
#include "source/values/registers.h"

#define STACK_MAX 32
#define WEIGHT_MAX 128

struct item {
	const struct node *node;
	unsigned weight; /* how many steps computing it takes, since DW_OP_dup can double that at no cost here */

	/* A size of 0 is DWARF's generic type: 64 bits, whose sign depends on the operation. */
	struct item_type {
		uint8_t size;
		bool is_signed, is_float;
	} type;
};

struct machine {
	const struct code_point *point;
	Dwarf_Attribute *attribute;
	bool only_arguments, has_read_register, has_failed;
	size_t depth;
	struct item stack[STACK_MAX];
};

const struct node *module_address_node(const struct module *module, uint64_t file_address)
{
	uintptr_t address = file_address + module->bias;

	/* The linker leaves 0 or all ones for what it has discarded. */
	if (!file_address || address < module->low || address > module->high)
		return node_null();
	return node_leaf(OP_MODULE_ADDRESS, address - module->low, 0, MOMENT_ANY);
}

const struct node *thread_address_node(const struct module *module, const struct node *offset)
{
	const Elf64_Phdr *tls = module_header(module, PT_TLS), *dynamic = module_header(module, PT_DYNAMIC);

	if (!tls || !node_is_constant(offset) || offset->value >= tls->p_memsz || !(module->is_main || dynamic))
		return node_null();
	if (!module->is_main)
		return node_offset(node_unary(OP_THREAD_DATA, module_address_node(module, dynamic->p_vaddr)),
				   offset->value);
	return node_offset(node_leaf(OP_THREAD_POINTER, 0, 0, MOMENT_ANY),
			   arch_program_tls_offset(tls) + offset->value);
}

static void push_item(struct machine *machine, struct item item)
{
	machine->has_failed |= machine->depth == STACK_MAX || item.weight > WEIGHT_MAX;
	if (!machine->has_failed)
		machine->stack[machine->depth++] = item;
}

static void push(struct machine *machine, const struct node *node)
{
	push_item(machine, (struct item){node, 1});
}

static struct item peek(struct machine *machine, uint64_t below)
{
	machine->has_failed |= below >= machine->depth;
	return machine->has_failed ? (struct item){node_null()} : machine->stack[machine->depth - 1 - below];
}

static struct item pop(struct machine *machine)
{
	struct item top = peek(machine, 0);

	machine->depth -= !machine->has_failed;
	return top;
}

/* An integer is kept extended by its sign, and a float as its own bits. */
static void push_typed(struct machine *machine, const struct node *node, unsigned weight, struct item_type type)
{
	if (type.size)
		node = node_extend(node, 8 * type.size, type.is_signed);
	push_item(machine, (struct item){node, weight + 1, type});
}

static struct item_type type_of_step(struct machine *machine, const Dwarf_Op *step)
{
	uint64_t size, encoding;
	Dwarf_Die die;

	if (dwarf_getlocation_die(machine->attribute, step, &die)) {
		machine->has_failed = true;
		return (struct item_type){0};
	}
	size = die_number(&die, DW_AT_byte_size, 0);
	encoding = die_number(&die, DW_AT_encoding, 0);
	machine->has_failed |= !size || size > 8 || size & (size - 1) || die_number(&die, DW_AT_bit_size, 0) % 8;
	return (struct item_type){machine->has_failed ? 0 : size,
				  encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
				  encoding == DW_ATE_float};
}

static bool may_read(const struct machine *machine, uint64_t number)
{
	struct dwarf_register reg;

	return !machine->only_arguments || number == ARCH_DWARF_SP ||
	       (arch_dwarf_register(number, &reg) && (reg.argument >= 0 || reg.is_vector || reg.widens_floats));
}

static const struct node *read_register(struct machine *machine, uint64_t number, uint64_t size)
{
	struct location location = {0};

	machine->has_read_register = true;
	if (!may_read(machine, number))
		return node_null();
	location_add_register(&location, number, size ?: 8, MOMENT_ENTRY);
	return location.pieces[0].node;
}

/* What lies below the stack arguments is the function's own to fill. */
static const struct node *checked_address(const struct machine *machine, const struct node *address)
{
	bool is_own_slot = address->operation == OP_ADD && address->a->operation == OP_STACK_ARGUMENTS &&
			   (!node_is_constant(address->b) || (int64_t)address->b->value < 0);

	if (machine->point->has_left_frame && machine->has_read_register)
		return node_null();
	return machine->only_arguments && is_own_slot ? node_null() : address;
}

static void load(struct machine *machine, uint64_t size, struct item_type type)
{
	struct item address = pop(machine);

	machine->has_failed |= !size || size > 8 || size & (size - 1);
	if (!machine->has_failed)
		push_typed(machine, node_load(checked_address(machine, address.node), size, MOMENT_ENTRY),
			   address.weight, type);
}

static bool names_register(const Dwarf_Op *step, uint64_t *number)
{
	*number = step->atom == DW_OP_regx ? step->number : step->atom - (uint64_t)DW_OP_reg0;
	return step->atom == DW_OP_regx || *number < 32;
}

/* Only at the entry itself is a register sure to hold what it held there. */
static void push_entry_value(struct machine *machine, const Dwarf_Op *step)
{
	Dwarf_Attribute inner;
	uint64_t number;
	Dwarf_Op *steps;
	size_t count;

	if (machine->point->is_call_entry && dwarf_getlocation_attr(machine->attribute, step, &inner) == 0 &&
	    dwarf_getlocation(&inner, &steps, &count) == 0 && count == 1 && names_register(steps, &number))
		push(machine, read_register(machine, number, 8));
	else
		machine->has_failed = true;
}

/* For a step whose operand libdw gives as an attribute. */
static uint64_t operand_of(struct machine *machine, const Dwarf_Op *step)
{
	Dwarf_Attribute operand;
	bool has_operand = dwarf_getlocation_attr(machine->attribute, step, &operand) == 0;
	Dwarf_Block block;
	uint64_t value = 0;

	if (has_operand && dwarf_formblock(&operand, &block) == 0)
		memcpy(&value, block.data, MIN(block.length, sizeof value));
	else if (!has_operand || (dwarf_formaddr(&operand, &value) && dwarf_formudata(&operand, &value)))
		machine->has_failed = true;
	return value;
}

static const struct node *is_less(const struct node *a, const struct node *b, unsigned signs)
{
	return node_binary(OP_LESS, a, b, signs);
}

static const struct node *is_zero(const struct node *a)
{
	return node_binary(OP_EQUAL, a, node_constant(0), 0);
}

/* Returns NULL if the step is no comparison. */
static const struct node *compare(unsigned atom, const struct node *a, const struct node *b, unsigned signs)
{
	switch (atom) {
	case DW_OP_eq:
		return node_binary(OP_EQUAL, a, b, 0);
	case DW_OP_ne:
		return is_zero(node_binary(OP_EQUAL, a, b, 0));
	case DW_OP_lt:
		return is_less(a, b, signs);
	case DW_OP_gt:
		return is_less(b, a, signs);
	case DW_OP_le:
		return is_zero(is_less(b, a, signs));
	case DW_OP_ge:
		return is_zero(is_less(a, b, signs));
	default:
		return NULL;
	}
}

static const struct node *combine(unsigned atom, struct item a, const struct node *b, unsigned signs)
{
	unsigned bits = a.type.size ? 8 * a.type.size : 64;

	switch (atom) {
	case DW_OP_plus:
		return node_is_constant(b) ? node_offset(a.node, b->value) : node_binary(OP_ADD, a.node, b, 0);
	case DW_OP_minus:
		return node_is_constant(b) ? node_offset(a.node, -b->value) : node_binary(OP_SUBTRACT, a.node, b, 0);
	case DW_OP_mul:
		return node_binary(OP_MULTIPLY, a.node, b, 0);
	case DW_OP_div:
		return node_binary(OP_DIVIDE, a.node, b, signs);
	case DW_OP_mod:
		return node_binary(OP_REMAINDER, a.node, b, a.type.size ? signs : 0);
	case DW_OP_and:
		return node_binary(OP_AND, a.node, b, 0);
	case DW_OP_or:
		return node_binary(OP_OR, a.node, b, 0);
	case DW_OP_xor:
		return node_binary(OP_XOR, a.node, b, 0);
	case DW_OP_shl:
		return node_binary(OP_SHIFT_LEFT, a.node, b, 0);
	case DW_OP_shr:
		return node_binary(OP_SHIFT_RIGHT, node_extend(a.node, bits, false), b, 0);
	case DW_OP_shra:
		return node_binary(OP_SHIFT_RIGHT, node_extend(a.node, bits, true), b, A_IS_SIGNED);
	default:
		return node_null();
	}
}

static void run_binary(struct machine *machine, unsigned atom)
{
	struct item b = pop(machine), a = pop(machine);
	unsigned signs = !a.type.size || a.type.is_signed ? A_IS_SIGNED | B_IS_SIGNED : 0;
	const struct node *truth = compare(atom, a.node, b.node, signs);

	machine->has_failed |= a.type.is_float || b.type.is_float;
	push_typed(machine, truth ?: combine(atom, a, b.node, signs), a.weight + b.weight,
		   truth ? (struct item_type){0} : a.type);
}

static void run_unary(struct machine *machine, const Dwarf_Op *step)
{
	struct item a = pop(machine);
	const struct node *result = node_binary(OP_SUBTRACT, node_constant(0), a.node, 0);

	machine->has_failed |= a.type.is_float;
	if (step->atom == DW_OP_plus_uconst)
		result = node_offset(a.node, step->number);
	else if (step->atom == DW_OP_not)
		result = node_offset(result, -1);
	else if (step->atom == DW_OP_abs)
		result = node_select(is_less(a.node, node_constant(0), A_IS_SIGNED), result, a.node);
	push_typed(machine, result, step->atom == DW_OP_abs ? 3 * a.weight : a.weight, a.type);
}

static void convert(struct machine *machine, const Dwarf_Op *step, bool keeps_bits)
{
	struct item_type type = step->number ? type_of_step(machine, step) : (struct item_type){0};
	struct item a = pop(machine);

	machine->has_failed |= !keeps_bits && (a.type.is_float || type.is_float);
	push_typed(machine, a.node, a.weight, type);
}

/* Moves the top item below the next `count` - 1. */
static void rotate(struct machine *machine, size_t count)
{
	struct item top = peek(machine, 0), *lowest;

	peek(machine, count - 1);
	if (machine->has_failed)
		return;
	lowest = &machine->stack[machine->depth - count];
	memmove(lowest + 1, lowest, (count - 1) * sizeof top);
	*lowest = top;
}

static void run_typed(struct machine *machine, const Dwarf_Op *step)
{
	struct item_type type = type_of_step(machine, step);

	if (step->atom == DW_OP_regval_type || step->atom == DW_OP_GNU_regval_type)
		push_typed(machine, read_register(machine, step->number, type.size), 0, type);
	else if (step->atom == DW_OP_const_type || step->atom == DW_OP_GNU_const_type)
		push_typed(machine, node_constant(operand_of(machine, step)), 0, type);
	else
		load(machine, step->number, type);
}

static void run_step(struct machine *machine, const Dwarf_Op *step)
{
	const struct code_point *point = machine->point;

	switch (step->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, node_constant(step->atom - DW_OP_lit0));
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(machine, node_constant(step->number));
		break;
	case DW_OP_constx:
	case DW_OP_GNU_const_index:
		push(machine, node_constant(operand_of(machine, step)));
		break;
	case DW_OP_addr:
		push(machine, module_address_node(point->module, step->number));
		break;
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		push(machine, module_address_node(point->module, operand_of(machine, step)));
		break;
	case DW_OP_form_tls_address:
	case DW_OP_GNU_push_tls_address:
		push(machine, thread_address_node(point->module, pop(machine).node));
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push(machine, node_offset(read_register(machine, step->atom - DW_OP_breg0, 8), step->number));
		break;
	case DW_OP_bregx:
		push(machine, node_offset(read_register(machine, step->number, 8), step->number2));
		break;
	case DW_OP_fbreg:
		push(machine, node_offset(point->frame_base, step->number));
		break;
	case DW_OP_call_frame_cfa:
		push(machine, point->cfa);
		break;
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		push_entry_value(machine, step);
		break;
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		push_item(machine, peek(machine, step->atom == DW_OP_pick ? step->number : step->atom == DW_OP_over));
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		rotate(machine, step->atom == DW_OP_swap ? 2 : 3);
		break;
	case DW_OP_deref:
	case DW_OP_deref_size:
		load(machine, step->atom == DW_OP_deref ? 8 : step->number, (struct item_type){0});
		break;
	case DW_OP_regval_type:
	case DW_OP_GNU_regval_type:
	case DW_OP_const_type:
	case DW_OP_GNU_const_type:
	case DW_OP_deref_type:
	case DW_OP_GNU_deref_type:
		run_typed(machine, step);
		break;
	case DW_OP_convert:
	case DW_OP_GNU_convert:
	case DW_OP_reinterpret:
	case DW_OP_GNU_reinterpret:
		convert(machine, step, step->atom == DW_OP_reinterpret || step->atom == DW_OP_GNU_reinterpret);
		break;
	case DW_OP_abs:
	case DW_OP_neg:
	case DW_OP_not:
	case DW_OP_plus_uconst:
		run_unary(machine, step);
		break;
	case DW_OP_and ... DW_OP_mul:
	case DW_OP_or:
	case DW_OP_plus:
	case DW_OP_shl ... DW_OP_xor:
	case DW_OP_eq ... DW_OP_ne:
		run_binary(machine, step->atom);
		break;
	case DW_OP_nop:
		break;
	default:
		machine->has_failed = true;
	}
}

static const struct node *run(struct machine *machine, const Dwarf_Op *steps, size_t count)
{
	for (size_t i = 0; i < count && !machine->has_failed; i++)
		run_step(machine, &steps[i]);
	return peek(machine, 0).node;
}

const struct node *expression_value(const struct code_point *point, struct expression expression)
{
	struct machine machine = {point, expression.attribute};
	uint64_t number;

	if (expression.count == 1 && names_register(expression.steps, &number))
		return register_value(number, MOMENT_ENTRY);
	return run(&machine, expression.steps, expression.count);
}

void location_add_bytes(struct location *location, const void *bytes, uint64_t size)
{
	for (uint64_t at = 0; at < size && location->count < PIECES_MAX; at += 8) {
		uint64_t word = 0, length = MIN(size - at, 8);

		memcpy(&word, (const char *)bytes + at, length);
		location_add(location, (struct piece){length, false, node_constant(word)});
	}
}

void expression_add_piece(const struct code_point *point, struct expression expression, uint64_t size,
			  bool only_arguments, struct location *location)
{
	struct machine machine = {point, expression.attribute, only_arguments};
	const Dwarf_Op *last = expression.count ? &expression.steps[expression.count - 1] : NULL;
	uint64_t number, added = 0;
	Dwarf_Block block;

	if (expression.count == 1 && names_register(last, &number) && may_read(&machine, number)) {
		location_add_register(location, number, size, MOMENT_ENTRY);
		added = size;
	} else if (expression.count == 1 && last->atom == DW_OP_implicit_value &&
		   dwarf_getlocation_implicit_value(expression.attribute, last, &block) == 0) {
		added = MIN(size, block.length);
		location_add_bytes(location, block.data, added);
	} else if (last && last->atom == DW_OP_stack_value) {
		added = MIN(size, 8);
		location_add(location,
			     (struct piece){added, false, run(&machine, expression.steps, expression.count - 1)});
	} else if (last) {
		const struct node *address =
			checked_address(&machine, run(&machine, expression.steps, expression.count));

		added = size;
		location_add(location, (struct piece){size, address != node_null(), address});
	}
	location_add(location, (struct piece){size - added, false, node_null()});
}
