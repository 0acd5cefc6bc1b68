#include "source/source_scope.h"

#include "base/util.h"
#include "core/modules/find_functions.h"
#include "core/resolve/match.h"
#include "language/value.h"
#include "source/debug_info.h"
#include "source/entry_places.h"
#include "source/values/globals.h"
#include "source/values/locations.h"
#include "source/values/types.h"

struct dwarf_scope {
	struct scope scope; /* first, for its functions */
	struct code_point point;
	struct variable result;
	bool has_locals; /* it is past the entry */
	size_t block_count;
	Dwarf_Die blocks[]; /* as in struct source_position */
};

/* Returns false to end the walk. */
typedef bool local_visitor(Dwarf_Die *local, const char *name, void *context);

/* Go describes a variable that has moved to the heap as a pointer, under the name "&x". */
static bool has_escaped(Dwarf_Die *local)
{
	return starts_with(dwarf_diename(local) ?: "", "&");
}

/* Go's named results are locals too. It calls the others ~r0 and so on. */
static const char *local_name(Dwarf_Die *die)
{
	bool is_result = dwarf_tag(die) == DW_TAG_formal_parameter && die_flag(die, DW_AT_variable_parameter);
	const char *name = is_result || dwarf_tag(die) == DW_TAG_variable ? dwarf_diename(die) : NULL;

	return name && *name != '~' ? name + has_escaped(die) : NULL;
}

static bool visit_block(Dwarf_Die *block, local_visitor *visit, void *context)
{
	EACH_CHILD(block, child) {
		const char *name = local_name(&child);

		if (name && !visit(&child, name, context))
			return false;
	}
	return true;
}

/* From the innermost out. A copy of a block leaves its statics and what was dropped to the block that it copies. */
static void each_local(const struct dwarf_scope *scope, local_visitor *visit, void *context)
{
	for (size_t i = scope->block_count; i--;) {
		Dwarf_Die block = scope->blocks[i], origin = die_origin(&block);

		if (!visit_block(&block, visit, context) ||
		    (origin.addr != block.addr && !visit_block(&origin, visit, context)))
			return;
	}
}

static bool is_static(Dwarf_Die *local)
{
	Dwarf_Attribute attribute;
	Dwarf_Block block;
	Dwarf_Op *steps;
	size_t count;

	if (dwarf_formblock(dwarf_attr_integrate(local, DW_AT_location, &attribute), &block) ||
	    dwarf_getlocation(&attribute, &steps, &count) || !count)
		return die_flag(local, DW_AT_external);
	if (steps[count - 1].atom == DW_OP_form_tls_address || steps[count - 1].atom == DW_OP_GNU_push_tls_address)
		return true;
	return steps[count - 1].atom != DW_OP_stack_value &&
	       (steps->atom == DW_OP_addr || steps->atom == DW_OP_addrx || steps->atom == DW_OP_GNU_addr_index);
}

/* At an entry, the function's own variables have no values yet. */
static bool exists(const struct dwarf_scope *scope, Dwarf_Die *local)
{
	return scope->has_locals || is_static(local) || dwarf_hasattr_integrate(local, DW_AT_const_value);
}

struct local_search {
	const char *name;
	Dwarf_Die die;
};

static bool stop_at_name(Dwarf_Die *local, const char *name, void *context)
{
	struct local_search *search = context;

	if (strcmp(name, search->name) == 0)
		search->die = *local;
	return !search->die.addr;
}

static const struct variable *parameter_named(const struct scope *scope, const char *name)
{
	for (size_t i = 0; i < scope->parameter_count; i++)
		if (scope->parameters[i].name && strcmp(scope->parameters[i].name, name) == 0)
			return &scope->parameters[i];
	return NULL;
}

/* gcc calls a lambda's object __closure, and puts two underscores before the name of each capture. */
static bool find_object(const struct scope *scope, struct value *object, const char **prefix)
{
	const struct variable *closure = parameter_named(scope, "__closure");
	const struct variable *pointer = closure ?: parameter_named(scope, "this");

	if (!pointer || pointer->type->kind != TYPE_POINTER)
		return false;
	*object = value_of_variable(pointer, MOMENT_ENTRY);
	*object = value_element(object, node_constant(0), MOMENT_ENTRY);
	*prefix = closure ? "__" : "";
	return true;
}

struct member_search {
	const char *prefix, *name;
	struct variable *found;
	struct vec *names;
	bool has_found;
};

/* A location cannot start within a byte, so a bit field is read at once. A later member hides a base's. */
static bool visit_member(const char *name, const struct value *member, void *context)
{
	struct member_search *search = context;

	name += starts_with(name, search->prefix) ? strlen(search->prefix) : 0;
	if (search->names && *name)
		names_add(search->names, name);
	if (!search->name || strcmp(name, search->name) != 0)
		return true;
	*search->found = (struct variable){name, member->type, .is_global = !member->is_callers};
	search->found->location = member->bit_size ? location_of_value(value_read(member, MOMENT_ENTRY), 8)
						   : location_from(&member->location, member->bit_offset / 8);
	search->has_found = true;
	return true;
}

static bool search_members(const struct scope *scope, struct member_search search)
{
	struct value object;

	if (find_object(scope, &object, &search.prefix))
		value_each_member(&object, MOMENT_ENTRY, visit_member, &search);
	return search.has_found;
}

static struct variable local_variable(const struct code_point *point, Dwarf_Die *die)
{
	struct variable local = {local_name(die), type_of(point->dwarf, die)};
	struct value value;

	local.location = variable_location(point, die, local.type);
	if (!has_escaped(die) || local.type->kind != TYPE_POINTER || !local.location.count)
		return local;
	value = value_of_variable(&local, MOMENT_ENTRY);
	return (struct variable){local.name, local.type->target, location_in_memory(value_read(&value, MOMENT_ENTRY))};
}

static bool find(const struct scope *base, const char *name, struct variable *found)
{
	const struct dwarf_scope *scope = (const struct dwarf_scope *)base;
	struct local_search search = {name};
	Dwarf_Die function = scope->blocks[0];

	each_local(scope, stop_at_name, &search);
	if (search.die.addr && is_static(&search.die)) {
		*found = global_variable(&scope->point, &search.die);
		return true;
	}
	/* A parameter moves to the heap only after the prologue. */
	if (search.die.addr && exists(scope, &search.die) &&
	    !(has_escaped(&search.die) && scope->point.is_in_prologue)) {
		*found = local_variable(&scope->point, &search.die);
		return true;
	}
	if (parameter_named(base, name))
		return false;
	if (search_members(base, (struct member_search){.name = name, .found = found}) ||
	    find_global(&scope->point, &function, name, found))
		return true;
	if (search.die.addr)
		*found = (struct variable){dwarf_diename(&search.die), type_of(scope->point.dwarf, &search.die),
					   .is_global = true};
	return search.die.addr;
}

struct listing {
	const struct dwarf_scope *scope;
	struct vec *names;
};

static bool list_local(Dwarf_Die *local, const char *name, void *context)
{
	struct listing *listing = context;
	const struct code_point *point = &listing->scope->point;

	if (!die_flag(local, DW_AT_artificial) && exists(listing->scope, local) &&
	    (is_static(local) || variable_location(point, local, type_of(point->dwarf, local)).count))
		names_add(listing->names, name);
	return true;
}

static void list_names(const struct scope *base, bool everywhere, struct vec *names)
{
	const struct dwarf_scope *scope = (const struct dwarf_scope *)base;
	Dwarf_Die function = scope->blocks[0];

	each_local(scope, list_local, &(struct listing){scope, names});
	search_members(base, (struct member_search){.names = names});
	if (everywhere)
		list_globals(&function, names);
}

static bool add_parameters(struct dwarf_scope *scope, bool is_real_entry, bool has_result)
{
	struct vec dies = {.on_heap = true};
	bool has_all = find_parameters(&scope->blocks[0], &dies);
	size_t count = VEC_COUNT(&dies, struct parameter_dies);
	struct variable *parameters = has_all ? nodes_allocate(count * sizeof *parameters) : NULL;

	for (size_t i = 0; parameters && i < count; i++) {
		Dwarf_Die *die = &VEC_AT(&dies, struct parameter_dies, i)->here;
		const char *name = dwarf_diename(die);

		/* Clang gives all of a pack's parameters one name. */
		if (name && parameter_named(&(struct scope){i, parameters}, name))
			name = NULL;
		parameters[i] = (struct variable){name, type_of(scope->point.dwarf, die)};
		parameters[i].location = variable_location(&scope->point, die, parameters[i].type);
	}
	scope->scope = (struct scope){count, parameters, NULL, find, list_names};
	if (parameters && is_real_entry) {
		scope->result.type = type_of(scope->point.dwarf, &scope->blocks[0]);
		if (place_at_entry(&scope->point, &scope->blocks[0], dies.data, parameters, count, &scope->result) &&
		    has_result)
			scope->scope.result = &scope->result;
	}
	vec_free(&dies);
	return parameters;
}

/* A function's probe lies past its landing pad, or at its local entry. */
static bool is_call_entry(struct module *module, uintptr_t address, uintptr_t entry)
{
	struct function *function = functions_load(module) ? NULL : function_at(module, entry);

	return address == entry || (function && function_start(module, function) == entry && address > entry &&
				    address <= match_function(module, function).address);
}

const struct scope *source_scope(struct module *module, uintptr_t address, enum site_role role, uint64_t die_offset)
{
	struct code_point point = {module, module_dwarf(module), address - module->bias};
	struct source_position position;
	struct dwarf_scope *scope;
	bool is_real_entry;

	if (!point.dwarf || !find_position(point.dwarf, point.pc, role == ROLE_ENTRY ? 0 : die_offset, &position) ||
	    !function_has_values(&position.function))
		return NULL;
	point.is_call_entry = is_call_entry(module, address, position.entry + module->bias);
	if (role == ROLE_ENTRY && !point.is_call_entry)
		return NULL;
	if (role == ROLE_ENTRY)
		position.blocks[0] = position.function;
	if (role != ROLE_INSTRUCTION)
		position.block_count = 1;
	is_real_entry = point.is_call_entry && position.blocks[0].addr == position.function.addr;
	point.is_first_moment = role != ROLE_INSTRUCTION;
	code_point_find_frame(&point, &position);

	scope = nodes_allocate(sizeof *scope + position.block_count * sizeof(Dwarf_Die));
	if (!scope)
		return NULL;
	*scope = (struct dwarf_scope){
		.point = point, .has_locals = role == ROLE_INSTRUCTION, .block_count = position.block_count};
	memcpy(scope->blocks, position.blocks, position.block_count * sizeof(Dwarf_Die));
	return add_parameters(scope, is_real_entry, role == ROLE_ENTRY) ? &scope->scope : NULL;
}
