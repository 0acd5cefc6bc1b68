#include "source/values/locations.h"

#include <stdlib.h>

#include "base/util.h"
#include "core/modules/find_functions.h"
#include "core/modules/functions.h"
#include "source/values/registers.h"

#define POINTERS_MAX 2 /* how many dropped pointers in a row are followed */

static bool is_list(Dwarf_Attribute *attribute)
{
	Dwarf_Block block;

	return dwarf_formblock(attribute, &block) != 0;
}

/* Go writes a single place as a block, which libdw refuses from DWARF 4 on. A short one reads alike in both. */
static void mend_form(Dwarf_Attribute *attribute)
{
	if (attribute->form == DW_FORM_block || (attribute->form == DW_FORM_block1 && *attribute->valp <= INT8_MAX))
		attribute->form = DW_FORM_exprloc;
}

/*
 * Statements that need no code share an address, and each can give a variable another place, in an entry whose range
 * is empty. The first of those has the value that a function was entered with.
 */
static struct expression expression_at(const struct code_point *point, Dwarf_Attribute *attribute)
{
	Dwarf_Addr base, start, end;
	Dwarf_Op *steps;
	size_t count;

	mend_form(attribute);
	for (ptrdiff_t at = 0; point->is_first_moment &&
			       (at = dwarf_getlocations(attribute, at, &base, &start, &end, &steps, &count)) > 0;)
		if (start == point->pc || (start < point->pc && point->pc < end))
			return (struct expression){attribute, steps, count};
	if (dwarf_getlocation_addr(attribute, point->pc, &steps, &count, 1) == 1)
		return (struct expression){attribute, steps, count};
	return (struct expression){0};
}

/* Its register is negative if no simple rule is known. */
static struct cfa_row cfa_rule_at(const struct code_point *point, uint64_t pc)
{
	uintptr_t address = pc + point->module->bias;
	struct cfa_row rule = {.reg = -1};
	const struct function *function;
	Dwarf_Frame *frame;
	Dwarf_Op *steps;
	struct fde fde;
	size_t count;

	if (functions_load(point->module) == 0 && (function = function_at(point->module, address)) &&
	    function_fde(point->module, function->fde, &fde))
		return fde_rules_at(&fde, address).cfa;

	/* Code that is built with no unwind tables has them in .debug_frame. */
	if (dwarf_cfi_addrframe(dwarf_getcfi(point->dwarf), pc, &frame))
		return rule;
	if (dwarf_frame_cfa(frame, &steps, &count) == 0 && count == 1 && steps->atom == DW_OP_bregx)
		rule = (struct cfa_row){.reg = steps->number, .cfa_offset = steps->number2};
	free(frame);
	return rule;
}

static bool is_in_epilogue(struct cfa_row rule, struct cfa_row in_body)
{
	return rule.reg == ARCH_DWARF_SP && in_body.reg >= 0 &&
	       (in_body.reg != ARCH_DWARF_SP || rule.cfa_offset < in_body.cfa_offset);
}

void code_point_find_frame(struct code_point *point, struct source_position *position)
{
	struct cfa_row rule = {.reg = ARCH_DWARF_SP, .cfa_offset = ARCH_CALL_PUSHES};
	uint64_t body = point->is_call_entry ? UINT64_MAX : position_body(position);
	Dwarf_Attribute attribute;
	struct expression base;
	bool is_register;

	if (!point->is_call_entry)
		rule = cfa_rule_at(point, point->pc);
	point->is_in_prologue = position->entry <= point->pc && point->pc < body;
	point->cfa = rule.reg < 0 ? node_null() : node_offset(register_value(rule.reg, MOMENT_ENTRY), rule.cfa_offset);
	point->frame_base = node_null();
	if (!dwarf_attr(&position->function, DW_AT_frame_base, &attribute))
		return;

	/* LLVM's base is a register, which is one only between the prologue and the epilogue. */
	base = expression_at(point, &attribute);
	is_register = !is_list(&attribute) && !(base.count == 1 && base.steps->atom == DW_OP_call_frame_cfa);
	point->has_left_frame = is_register && !point->is_in_prologue && is_in_epilogue(rule, cfa_rule_at(point, body));
	if (!is_register || (!point->is_in_prologue && !point->has_left_frame))
		point->frame_base = expression_value(point, base);
}

struct location location_from(const struct location *location, uint64_t offset)
{
	struct location rest = {0};

	for (size_t i = 0; i < location->count; i++) {
		struct piece piece = location->pieces[i];

		if (offset >= piece.size) {
			offset -= piece.size;
			continue;
		}
		if (offset) {
			piece.node = piece.in_memory
					     ? node_offset(piece.node, offset)
					     : node_binary(OP_SHIFT_RIGHT, piece.node, node_constant(8 * offset), 0);
			piece.size -= offset;
			piece.pointee = NULL;
		}
		location_add(&rest, piece);
		offset = 0;
	}
	return rest;
}

static struct location constant_location(Dwarf_Attribute *attribute, uint64_t size)
{
	const char *text = dwarf_formstring(attribute);
	struct location location = {0};
	Dwarf_Block block;
	uint64_t number;

	if (text)
		location_add_bytes(&location, text, MIN(size, strlen(text) + 1));
	else if (dwarf_formblock(attribute, &block) == 0)
		location_add_bytes(&location, block.data, MIN(size, block.length));
	else if (attribute_number(attribute, &number))
		location = location_of_value(node_constant(number), MIN(size, 8));
	return location;
}

/* NOLINTBEGIN(misc-no-recursion): POINTERS_MAX levels at most */
static struct location locate(const struct code_point *point, Dwarf_Die *variable, uint64_t size, int pointers);

static const struct location *dropped_pointee(const struct code_point *point, struct expression pointer, int pointers)
{
	struct location whole, *pointee;
	Dwarf_Die target;

	if (pointers == POINTERS_MAX || dwarf_getlocation_die(pointer.attribute, pointer.steps, &target))
		return NULL;
	whole = locate(point, &target, UINT64_MAX, pointers + 1);
	if (!whole.count || !(pointee = nodes_allocate(sizeof *pointee)))
		return NULL;
	*pointee = location_from(&whole, pointer.steps->number2);
	return pointee;
}

static void add_piece(const struct code_point *point, struct expression piece, uint64_t size, int pointers,
		      struct location *location)
{
	unsigned atom = piece.count == 1 ? piece.steps->atom : 0;

	if (atom == DW_OP_implicit_pointer || atom == DW_OP_GNU_implicit_pointer)
		location_add(location,
			     (struct piece){size, false, node_null(), dropped_pointee(point, piece, pointers)});
	else
		expression_add_piece(point, piece, size, point->is_in_prologue && !is_list(piece.attribute), location);
}

static struct location translate(const struct code_point *point, struct expression whole, uint64_t size, int pointers)
{
	struct expression piece = {whole.attribute, whole.steps};
	struct location location = {0};
	uint64_t odd_bits = 0; /* of pieces that are not whole bytes, which are left null */

	for (size_t i = 0; i < whole.count && location.count < PIECES_MAX; i++) {
		const Dwarf_Op *step = &whole.steps[i];
		uint64_t bits = step->atom == DW_OP_piece ? 8 * step->number : step->number;

		if (step->atom != DW_OP_piece && step->atom != DW_OP_bit_piece) {
			piece.count++;
			continue;
		}
		if (odd_bits || bits % 8 || (step->atom == DW_OP_bit_piece && step->number2)) {
			location_add(&location, (struct piece){(odd_bits + bits) / 8, false, node_null()});
			odd_bits = (odd_bits + bits) % 8;
		} else {
			add_piece(point, piece, bits / 8, pointers, &location);
		}
		piece = (struct expression){whole.attribute, step + 1};
	}
	if (piece.count && piece.count == whole.count)
		add_piece(point, whole, size, pointers, &location);
	return location;
}

static struct location locate(const struct code_point *point, Dwarf_Die *variable, uint64_t size, int pointers)
{
	struct location location = {0};
	Dwarf_Attribute attribute;

	if (dwarf_attr(variable, DW_AT_location, &attribute) ||
	    (!dwarf_hasattr_integrate(variable, DW_AT_const_value) &&
	     dwarf_attr_integrate(variable, DW_AT_location, &attribute)))
		location = translate(point, expression_at(point, &attribute), size, pointers);
	else if (dwarf_attr_integrate(variable, DW_AT_const_value, &attribute))
		location = constant_location(&attribute, size);
	for (size_t i = 0; i < location.count; i++)
		if (location.pieces[i].node != node_null() || location.pieces[i].pointee)
			return location;
	return (struct location){0};
}
/* NOLINTEND(misc-no-recursion) */

struct location variable_location(const struct code_point *point, Dwarf_Die *variable, const struct type *type)
{
	Dwarf_Attribute attribute;

	/* Such a string is what the pointer points at. */
	if (type->kind == TYPE_POINTER &&
	    dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_const_value, &attribute)))
		return (struct location){0};
	return locate(point, variable, type->size ?: UINT64_MAX, 0);
}
