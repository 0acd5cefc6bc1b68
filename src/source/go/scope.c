/* DWARF's places for parameters are often missing or wrong at an entry, so those are worked out from the types. */
#include "source/go/scope.h"

#include <stdio.h>

#include "language/go_types.h"
#include "source/debug_info.h"
#include "source/go/calls.h"
#include "source/go/names.h"
#include "source/values/position.h"
#include "source/values/types.h"

#define VALUES_MAX 256

struct go_scope {
	struct scope scope; /* first, for its functions */
	const struct scope *of_dwarf;
	const struct module *module;
	const char *function;
	struct variable result;
};

struct signature {
	size_t parameter_count, result_count;
	struct member parameters[VALUES_MAX], results[VALUES_MAX];
};

/* The compiler describes some twice. */
static bool is_repeated(Dwarf_Die *function, Dwarf_Die *parameter, const char *name)
{
	EACH_CHILD(function, child) {
		if (child.addr == parameter->addr || strcmp(name, "_") == 0)
			break;
		if (dwarf_tag(&child) == DW_TAG_formal_parameter && strcmp(dwarf_diename(&child) ?: "", name) == 0)
			return true;
	}
	return false;
}

/* It calls what has no name ~r0, ~p0 or _. */
static void read_signature(Dwarf *dwarf, Dwarf_Die *function, struct signature *signature)
{
	signature->parameter_count = signature->result_count = 0;
	EACH_CHILD(function, child) {
		bool is_result = die_flag(&child, DW_AT_variable_parameter);
		size_t *count = is_result ? &signature->result_count : &signature->parameter_count;
		const char *name = dwarf_diename(&child) ?: "_";

		if (dwarf_tag(&child) == DW_TAG_formal_parameter && *count < VALUES_MAX && strcmp(name, ".dict") != 0 &&
		    !is_repeated(function, &child, name))
			(is_result ? signature->results : signature->parameters)[(*count)++] = (struct member){
				*name == '~' || strcmp(name, "_") == 0 ? NULL : name, type_of(dwarf, &child)};
	}
}

/* A copy's mark may come before its code. */
static bool find_inlined(Dwarf_Die *function, uint64_t pc, const char *name, Dwarf_Die *copy)
{
	struct die_walk walk = {.path = {*function}};
	uint64_t nearest = UINT64_MAX;

	for (Dwarf_Die *die = function; die; die = die_walk_next(&walk, true)) {
		Dwarf_Addr base, start, end;

		if (dwarf_tag(die) != DW_TAG_inlined_subroutine ||
		    !go_name_means(name, dwarf_diename(die) ?: "", false))
			continue;
		for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
			if (pc < end && MAX(start, pc) < nearest) {
				nearest = MAX(start, pc);
				*copy = *die;
			}
		}
	}
	return nearest != UINT64_MAX;
}

static Dwarf *find_function(struct module *module, uintptr_t address, const char *inlined, Dwarf_Die *function)
{
	Dwarf *dwarf = module_dwarf(module);
	struct source_position position;

	if (!dwarf || !find_position(dwarf, address - module->bias, 0, &position))
		return NULL;
	*function = position.function;
	return !inlined || find_inlined(&position.function, address - module->bias, inlined, function) ? dwarf : NULL;
}

/* For "http.DefaultClient". Returns NULL unless just one package's path ends so and has that variable. */
static const char *full_variable_name(const struct module *module, const char *name)
{
	const struct symbol_table *table = &module->file.symtab;
	const char *full = NULL;

	for (size_t i = 0; i < table->count; i++) {
		const char *symbol = symbol_name(table, &table->symbols[i]);

		if (ELF64_ST_TYPE(table->symbols[i].st_info) != STT_OBJECT || !go_name_means(name, symbol, true))
			continue;
		if (full)
			return NULL;
		full = symbol;
	}
	return full;
}

static bool find_qualified(const struct go_scope *scope, const char *name, struct variable *found)
{
	const char *full;

	return scope->of_dwarf->find(scope->of_dwarf, name, found) ||
	       ((full = full_variable_name(scope->module, name)) &&
		scope->of_dwarf->find(scope->of_dwarf, full, found));
}

/* A variable of the function's own package needs no prefix, and comes before one of C code. */
static bool find(const struct scope *base, const char *name, struct variable *found)
{
	const struct go_scope *scope = (const struct go_scope *)base;
	const char *path = scope->function, *slash = memrchr(path, '/', strcspn(path, "[("));
	size_t length = slash ? slash - path + strcspn(slash, ".") : strcspn(path, ".");
	char qualified[NAME_MAX_SIZE];
	bool is_known;

	if (strchr(name, '.'))
		return find_qualified(scope, name, found);
	is_known = scope->of_dwarf->find(scope->of_dwarf, name, found);
	if (is_known && !found->is_global)
		return true;
	snprintf(qualified, sizeof qualified, "%.*s.%s", (int)length, path, name);
	return scope->of_dwarf->find(scope->of_dwarf, qualified, found) || is_known;
}

static void list_names(const struct scope *base, bool everywhere, struct vec *names)
{
	const struct scope *of_dwarf = ((const struct go_scope *)base)->of_dwarf;

	(void)everywhere;
	of_dwarf->list_names(of_dwarf, false, names);
}

static struct location described_location(const struct scope *of_dwarf, const char *name)
{
	for (size_t i = 0; name && i < of_dwarf->parameter_count; i++)
		if (strcmp(of_dwarf->parameters[i].name ?: "", name) == 0)
			return of_dwarf->parameters[i].location;
	return (struct location){0};
}

static bool has_parameter(const struct signature *signature, const char *name)
{
	for (size_t i = 0; i < signature->parameter_count; i++)
		if (strcmp(signature->parameters[i].name ?: "", name) == 0)
			return true;
	return false;
}

static bool place_signature(struct go_scope *scope, const struct go_call *call, struct signature *signature)
{
	size_t count = signature->parameter_count;
	struct variable *parameters = nodes_allocate(count * sizeof *parameters);

	scope->result.type =
		type_of_results(signature->results, signature->result_count, !has_parameter(signature, "err"));
	if (!parameters || !scope->result.type)
		return false;
	for (size_t i = 0; i < count; i++)
		parameters[i] = (struct variable){signature->parameters[i].name, signature->parameters[i].type};
	/* Some releases leave out the parameters that have no name. */
	if (!go_place_call(call, parameters, count, &scope->result))
		for (size_t i = 0; i < count; i++)
			parameters[i].location = described_location(scope->of_dwarf, parameters[i].name);
	scope->scope = (struct scope){count, parameters, &scope->result, find, list_names};
	return true;
}

const struct scope *go_scope(struct module *module, uintptr_t address, enum site_role role, const char *inlined)
{
	const struct go_call *call = go_call_at(module, address);
	struct go_scope *scope = call && !(call->function.flags & GO_ASSEMBLY) ? nodes_allocate(sizeof *scope) : NULL;
	static struct signature signature;
	Dwarf_Die function;
	Dwarf *dwarf = scope ? find_function(module, address, inlined, &function) : NULL;

	if (!dwarf)
		return NULL;
	scope->module = module;
	scope->function = inlined ?: call->function.name;
	scope->of_dwarf = source_scope(module, role == ROLE_ENTRY ? call->function.start : address, role,
				       inlined ? dwarf_dieoffset(&function) : 0);
	if (!scope->of_dwarf)
		return NULL;
	scope->scope =
		(struct scope){scope->of_dwarf->parameter_count, scope->of_dwarf->parameters, NULL, find, list_names};
	if (role != ROLE_ENTRY)
		return &scope->scope;
	read_signature(dwarf, &function, &signature);
	return place_signature(scope, call, &signature) ? &scope->scope : NULL;
}

static void append(char text[PROTOTYPE_MAX], const char *first, const char *second)
{
	snprintf(text + strlen(text), PROTOTYPE_MAX - strlen(text), "%s%s", first, second);
}

static void append_values(char text[PROTOTYPE_MAX], const struct member *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		append(text, i ? ", " : "", values[i].name ?: "");
		append(text, values[i].name ? " " : "", values[i].type->name);
	}
}

void go_describe_function(struct module *module, uintptr_t address, const char *inlined,
			  struct function_description *description)
{
	const struct go_table *table = &module->go;
	char *text = description->prototype;
	static struct signature signature;
	struct go_function function;
	bool has_brackets;
	Dwarf_Die die;
	Dwarf *dwarf;

	*description = (struct function_description){0};
	if (!go_function_at(table, address, &function))
		return;
	if (!inlined) {
		description->file =
			go_file_name(table, &function, go_value_at(table, &function, GO_FILE, function.start));
		description->line =
			function.first_line ?: (uint32_t)MAX(go_value_at(table, &function, GO_LINE, function.start), 0);
	}
	dwarf = function.flags & GO_ASSEMBLY ? NULL : find_function(module, address, inlined, &die);
	if (!dwarf)
		return;
	if (inlined)
		die = die_origin(&die);
	read_signature(dwarf, &die, &signature);
	has_brackets = signature.result_count > 1 || (signature.result_count && signature.results->name);
	append(text, "func ", inlined ?: function.name);
	append(text, "(", "");
	append_values(text, signature.parameters, signature.parameter_count);
	append(text, signature.result_count ? ") " : ")", has_brackets ? "(" : "");
	append_values(text, signature.results, signature.result_count);
	append(text, has_brackets ? ")" : "", "");
}
