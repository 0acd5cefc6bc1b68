#include "source/entry_places.h"

#include <stdlib.h>

#include "base/util.h"
#include "core/modules/functions.h"
#include "core/modules/symbols.h"
#include "source/call_layout.h"
#include "source/rust_calls.h"
#include "source/unused_results.h"

#define FIRST_LLVM_WITH_NOCALL 15

enum convention {
	CONVENTION_KEPT,
	CONVENTION_IN_DOUBT, /* it holds if DWARF shows no sign of a change */
	CONVENTION_CHANGED,
};

struct callee {
	enum source_language language;
	enum convention convention;
	bool is_foreign; /* nothing is known of its convention */
	bool may_lack_result;
	bool may_lack_integer;	 /* the same, but only for a result in the integer register */
	bool may_lack_arguments; /* LLVM has callers leave the register of an unused one as it is */
};

/* The function's own symbol, which tells a clone, and whether only this module can call it. */
static struct symbol symbol_at(const struct code_point *point)
{
	const struct function *function = function_at(point->module, point->pc + point->module->bias);

	return function && function->symbol ? symbol_get(point->module, function->symbol) : (struct symbol){0};
}

/* The number that follows these words in the compiler's description of itself, or 0. */
static long version_after(Dwarf_Die *function, const char *words)
{
	Dwarf_Die unit;
	const char *producer = dwarf_diecu(function, &unit, NULL, NULL) ? die_text(&unit, DW_AT_producer) : NULL;
	const char *found = producer ? strstr(producer, words) : NULL;

	return found ? strtol(found + strlen(words), NULL, 10) : 0;
}

static void judge_gcc(Dwarf_Die *function, struct symbol symbol, struct callee *callee)
{
	if (!symbol.name) {
		callee->may_lack_result = dwarf_hasattr(function, DW_AT_abstract_origin);
		callee->convention = callee->may_lack_result ? CONVENTION_IN_DOUBT : CONVENTION_KEPT;
		return;
	}
	callee->may_lack_result = strstr(symbol.name, ".isra") || strstr(symbol.name, ".part");
	callee->may_lack_integer = strstr(symbol.name, ".constprop");
	if (callee->may_lack_result || callee->may_lack_integer)
		callee->convention = CONVENTION_CHANGED;
}

/* Link-time optimisation can make any function so. */
static bool is_local(Dwarf_Die *function, struct symbol symbol)
{
	return !die_flag(function, DW_AT_external) || (symbol.elf && ELF64_ST_BIND(symbol.elf->st_info) == STB_LOCAL &&
						       ELF64_ST_VISIBILITY(symbol.elf->st_other) == STV_DEFAULT);
}

/* Clang describes a function's calls only when it optimises. */
static void judge_clang(Dwarf_Die *function, struct symbol symbol, long version, struct callee *callee)
{
	callee->may_lack_arguments =
		dwarf_hasattr(function, DW_AT_call_all_calls) || dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
	if (is_local(function, symbol) && callee->may_lack_arguments) {
		callee->may_lack_integer = true;
		callee->convention = CONVENTION_IN_DOUBT;
		callee->may_lack_result = version < FIRST_LLVM_WITH_NOCALL;
	}
}

/* Optimised code keeps no number or pointer there from start to end. */
static bool has_parameter_in_frame(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Block block;
	Dwarf_Die type;

	EACH_CHILD(function, child)
		if (dwarf_tag(&child) == DW_TAG_formal_parameter && die_plain_type(&child, &type) &&
		    !tag_is_struct(dwarf_tag(&type)) &&
		    dwarf_formblock(dwarf_attr(&child, DW_AT_location, &attribute), &block) == 0 && block.length &&
		    *block.data == DW_OP_fbreg)
			return true;
	return false;
}

static struct callee judge(const struct code_point *point, Dwarf_Die *function)
{
	struct callee callee = {die_language(function)};
	uint64_t convention = die_number(function, DW_AT_calling_convention, DW_CC_normal);
	long clang = version_after(function, "clang version ");

	if (callee.language == LANGUAGE_RUST) {
		/* A closure's first parameter is not described. */
		callee.convention = *(dwarf_diename(function) ?: "") == '{' ? CONVENTION_CHANGED : CONVENTION_IN_DOUBT;
		callee.may_lack_integer = is_local(function, symbol_at(point)) && !has_parameter_in_frame(function);
	} else if (clang) {
		judge_clang(function, symbol_at(point), clang, &callee);
	} else {
		judge_gcc(function, symbol_at(point), &callee);
	}
	callee.is_foreign = (convention != DW_CC_normal && convention != DW_CC_nocall) ||
			    callee.language == LANGUAGE_OTHER || callee.language == LANGUAGE_GO;
	if (convention != DW_CC_normal || callee.is_foreign) {
		callee.convention = CONVENTION_CHANGED;
		callee.may_lack_result = true;
	}
	return callee;
}

static bool is_register(const struct piece *piece)
{
	return !piece->in_memory && (piece->node->operation == OP_ARGUMENT || piece->node->operation == OP_REGISTER);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than `expected`, which place_call() made */
static bool is_same_node(const struct node *expected, const struct node *node)
{
	if (!expected || !node)
		return expected == node;
	return expected->operation == node->operation && expected->value == node->value &&
	       is_same_node(expected->a, node->a) && is_same_node(expected->b, node->b);
}

static bool is_contradicted(const struct location *expected, const struct location *described, bool by_anything)
{
	const struct piece *a = expected->pieces, *b = described->pieces;
	const struct node *node = b->node;

	if (!expected->count || !described->count || a->node == node_null() || (node == node_null() && !b->pointee))
		return false;

	/* LLVM describes a bool as its register's lowest bit. */
	while (node->operation == OP_AND && node_is_constant(node->b))
		node = node->a;
	return (by_anything || (is_register(a) && is_register(b))) &&
	       (a->in_memory != b->in_memory || !is_same_node(a->node, node));
}

static bool convention_holds(const struct callee *callee, struct parameter_dies *dies, const struct variable *described,
			     const struct variable *expected, size_t count)
{
	bool is_in_doubt = callee->convention == CONVENTION_IN_DOUBT;

	for (size_t i = 0; i < count; i++) {
		const struct type *type = expected[i].type;
		bool is_empty = !type->size || (type->kind == TYPE_STRUCT && !type->count);

		if (is_contradicted(&expected[i].location, &described[i].location, is_in_doubt))
			return false;
		if (is_in_doubt && !is_empty && !dwarf_hasattr(&dies[i].here, DW_AT_location))
			return false;

		/* A struct that would be in memory may have been split into its members. */
		if (is_in_doubt && callee->language != LANGUAGE_RUST && type->kind == TYPE_STRUCT &&
		    expected[i].location.pieces[0].in_memory && !described[i].location.count)
			return false;
	}
	return callee->convention != CONVENTION_CHANGED;
}

static bool has_struct(const struct variable *variables, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (variables[i].type->kind == TYPE_STRUCT || variables[i].type->kind == TYPE_OPAQUE ||
		    variables[i].type->variants)
			return true;
	return false;
}

/* A Rust function that keeps its plain name may have either convention. They differ only for structs and enums. */
static void place_by_types(Dwarf_Die *function, enum source_language language, struct variable *parameters,
			   size_t count, struct variable *result)
{
	if (language != LANGUAGE_RUST)
		place_call(parameters, count, result);
	else if (dwarf_hasattr_integrate(function, DW_AT_linkage_name) ||
		 (!has_struct(parameters, count) && !has_struct(result, 1)))
		place_rust_call(parameters, count, result, version_after(function, "rustc version 1."));

	/* Without a prototype, a float is passed as a double. */
	for (size_t i = 0; language == LANGUAGE_C && i < count; i++)
		if (parameters[i].type->kind == TYPE_FLOAT && parameters[i].type->size == sizeof(float) &&
		    !die_flag(function, DW_AT_prototyped))
			parameters[i].location.count = 0;
}

static bool is_in_integer_register(const struct location *location)
{
	return location->count == 1 && !location->pieces[0].in_memory &&
	       location->pieces[0].node->operation == OP_RESULT;
}

bool place_at_entry(const struct code_point *point, Dwarf_Die *function, struct parameter_dies *dies,
		    struct variable *parameters, size_t count, struct variable *result)
{
	struct variable *expected = nodes_allocate(count * sizeof *expected);
	struct callee callee = judge(point, function);
	bool holds;

	if (!expected)
		return false;
	for (size_t i = 0; i < count; i++)
		expected[i].type = parameters[i].type;
	place_by_types(function, callee.language, expected, count, result);
	holds = convention_holds(&callee, dies, parameters, expected, count);
	for (size_t i = 0; holds && i < count; i++) {
		bool is_passed = !callee.may_lack_arguments || dwarf_hasattr(&dies[i].here, DW_AT_location);

		if (is_passed && expected[i].location.count &&
		    (callee.convention == CONVENTION_KEPT || !parameters[i].location.count))
			parameters[i].location = expected[i].location;
	}
	if (!is_in_integer_register(&result->location)) {
		/* LLVM may drop one half of a pair, and return the other in its place. */
		if (callee.may_lack_result)
			result->location.count = 0;
		return true;
	}
	if (callee.is_foreign)
		return false;
	if ((callee.may_lack_result || callee.may_lack_integer) &&
	    result_need(point, function) <
		    (callee.may_lack_result && callee.convention == CONVENTION_CHANGED ? NEEDED_BY_SOME : NEED_UNKNOWN))
		result->location.count = 0;
	return true;
}
