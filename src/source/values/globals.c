#include "source/values/globals.h"

#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "source/values/definitions.h"
#include "source/values/locations.h"
#include "source/values/types.h"
#include "source/values/unit_index.h"

#define LISTED_MAX 4096

struct search {
	const char *name, *last_part;
	bool is_from_top;
	char function[QUALIFIED_MAX];
	const Dwarf_CU *home; /* the unit that declares the function */

	/* The best so far. Nearness goes by the scopes that it shares with the function, and then by its unit. */
	size_t nearness;
	Dwarf_Die die;
	char qualified[QUALIFIED_MAX];
	bool is_ambiguous;
};

static bool is_global(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);

	return tag == DW_TAG_variable || tag == DW_TAG_member || tag == DW_TAG_enumerator;
}

static bool is_defined(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_location) || dwarf_hasattr_integrate(die, DW_AT_const_value);
}

/* Returns 0 if the name does not fit, and 1 for a scope that the function is not in. */
static size_t nearness_of(const struct search *search, const char *qualified)
{
	size_t length = strlen(qualified), home = length - strlen(search->name);

	if (home > length || strcmp(qualified + home, search->name) != 0)
		return 0;
	if (home && (search->is_from_top || qualified[home - 1] != ':'))
		return 0;
	return strncmp(qualified, search->function, home) == 0 ? 2 + home : 1;
}

static bool differ(Dwarf_Die *a, Dwarf_Die *b)
{
	if (!is_defined(a) || !is_defined(b))
		return false;
	if (dwarf_hasattr(a, DW_AT_location) && dwarf_hasattr(b, DW_AT_location))
		return !die_flag(a, DW_AT_external) || !die_flag(b, DW_AT_external);
	return die_number(a, DW_AT_const_value, 0) != die_number(b, DW_AT_const_value, 0);
}

static void consider(struct search *search, Dwarf_Die *die)
{
	char qualified[QUALIFIED_MAX];
	Dwarf_Die parent = *die;
	size_t nearness;

	if (!is_global(die) || strcmp(dwarf_diename(die) ?: "", search->last_part) != 0)
		return;
	qualified_name(die, false, qualified);
	nearness = nearness_of(search, qualified);
	if (nearness && die_go_to_parent(&parent) && die_flag(&parent, DW_AT_enum_class))
		nearness = 1;
	qualified_name(die, true, qualified);
	nearness = MAX(nearness, nearness_of(search, qualified));
	if (!nearness)
		return;
	nearness = 2 * nearness + (die_origin(die).cu == search->home && !die_flag(die, DW_AT_external));
	if (nearness < search->nearness)
		return;
	if (nearness == search->nearness) {
		search->is_ambiguous |= strcmp(qualified, search->qualified) != 0 || differ(die, &search->die);
		if (is_defined(&search->die))
			return;
	} else {
		search->is_ambiguous = false;
	}
	search->nearness = nearness;
	search->die = *die;
	memcpy(search->qualified, qualified, sizeof qualified);
}

/* After link-time optimisation, one unit has the function's code and another its declaration. */
static struct vec indexes_around(Dwarf_Die *function)
{
	Dwarf_Die origin = die_origin(function);
	struct vec indexes = {.on_heap = true};

	unit_indexes_add(function, &indexes);
	unit_indexes_add(&origin, &indexes);
	return indexes;
}

static const Elf64_Sym *find_data_symbol(struct module *module, const char *name)
{
	for (uint32_t number = 0; module_open(module) == 0 && (number = symbol_find(module, name, number));) {
		const Elf64_Sym *symbol = symbol_get(module, number).elf;
		unsigned type = ELF64_ST_TYPE(symbol->st_info);

		if ((type == STT_OBJECT || type == STT_TLS) && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)
			return symbol;
	}
	return NULL;
}

static const struct node *read_slot(struct module *module, uintptr_t slot)
{
	return node_load(module_address_node(module, slot - module->bias), sizeof slot, MOMENT_ENTRY);
}

/*
 * The program may have a copy of a library's variable, which is then the one in use. So where the module's own code
 * asks the loader for the address, this does too. Returns NULL if symbols have nothing to say.
 */
static const struct node *linked_address(struct module *module, const char *name, bool needs_symbol)
{
	uintptr_t slot = dynamic_address_slot(module, name, false),
		  thread_slot = dynamic_address_slot(module, name, true);
	const Elf64_Sym *symbol = slot || needs_symbol ? find_data_symbol(module, name) : NULL;

	if (thread_slot)
		return node_binary(OP_ADD, node_leaf(OP_THREAD_POINTER, 0, 0, MOMENT_ANY),
				   read_slot(module, thread_slot), 0);
	if (slot && !(symbol && module->is_main))
		return read_slot(module, slot);
	if (!symbol)
		return NULL;
	if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
		return thread_address_node(module, node_constant(symbol->st_value));
	return module_address_node(module, symbol->st_value);
}

/* A local symbol follows one that names its source file. */
static bool is_in_unit(const struct module *module, struct symbol symbol, Dwarf_Die *unit)
{
	while (!symbol.exported && symbol.number && ELF64_ST_TYPE(symbol.elf->st_info) != STT_FILE)
		symbol = symbol_get(module, symbol.number - 1);
	return !symbol.exported && *symbol.name &&
	       strcmp(basename(symbol.name), basename(dwarf_diename(unit) ?: "")) == 0;
}

/* Some compilers give a thread-local variable no location. Returns NULL unless just one symbol can be this static's. */
static const struct node *thread_static_address(struct module *module, Dwarf_Die *die)
{
	const Elf64_Sym *found = NULL;
	Dwarf_Die unit;

	if (dwarf_tag(die) != DW_TAG_variable || !dwarf_diecu(die, &unit, NULL, NULL) || module_open(module))
		return NULL;
	for (uint32_t number = 0; (number = symbol_find(module, die_symbol(die), number));) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol.elf->st_info != ELF64_ST_INFO(STB_LOCAL, STT_TLS) || !is_in_unit(module, symbol, &unit))
			continue;
		if (found)
			return NULL;
		found = symbol.elf;
	}
	return found ? thread_address_node(module, node_constant(found->st_value)) : NULL;
}

struct variable global_variable(const struct code_point *point, Dwarf_Die *die)
{
	struct variable variable = {dwarf_diename(die), type_of(point->dwarf, die), .is_global = true};
	const struct node *address = NULL;
	Dwarf_Die parent = *die;

	if (dwarf_tag(die) == DW_TAG_enumerator && die_go_to_parent(&parent))
		variable.type = type_from_die(point->dwarf, &parent);
	variable.location = variable_location(point, die, variable.type);
	if (die_flag(die, DW_AT_external) && die_symbol(die))
		address = linked_address(point->module, die_symbol(die), !variable.location.count);
	else if (!is_defined(die) && die_symbol(die))
		address = thread_static_address(point->module, die);
	if (address)
		variable.location = location_in_memory(address);
	return variable;
}

bool find_global(const struct code_point *point, Dwarf_Die *function, const char *name, struct variable *found)
{
	struct search search = {starts_with(name, "::") ? name + 2 : name, strrchr(name, ':'), starts_with(name, "::")};
	struct vec indexes = indexes_around(function);
	size_t length;

	search.last_part = search.last_part ? search.last_part + 1 : name;
	search.home = die_origin(function).cu;
	qualified_name(function, false, search.function);
	length = strlen(search.function);
	if (length + sizeof "::" <= QUALIFIED_MAX)
		memcpy(search.function + length, "::", sizeof "::");
	VEC_EACH(&indexes, const struct unit_index *, index)
		VEC_EACH(&(*index)->entries, struct unit_entry, entry)
			consider(&search, &entry->die);
	vec_free(&indexes);
	if (search.nearness && !search.is_ambiguous) {
		*found = global_variable(point, &search.die);
		if (found->location.count || is_defined(&search.die) || !die_flag(&search.die, DW_AT_external))
			return true;
	}
	if (search.is_ambiguous)
		return false;

	/* What this unit only declares is external. Another unit's static of that name is something else. */
	for (size_t cursor = 0, declared = search.nearness;;) {
		Dwarf_Die die;

		if (!next_definition(point->dwarf, search.last_part, &cursor, &die))
			break;
		if (!declared || die_flag(&die, DW_AT_external))
			consider(&search, &die);
	}
	if (!search.nearness || search.is_ambiguous)
		return false;
	*found = global_variable(point, &search.die);
	return true;
}

void names_add(struct vec *names, const char *name)
{
	VEC_EACH(names, const char *, listed)
		if (strcmp(*listed, name) == 0)
			return;
	vec_append(names, &name, sizeof name);
}

void list_globals(Dwarf_Die *function, struct vec *names)
{
	struct vec indexes = indexes_around(function);

	/* The standard library's would crowd out the program's own. */
	VEC_EACH(&indexes, const struct unit_index *, index) {
		VEC_EACH(&(*index)->entries, struct unit_entry, entry) {
			const char *name = is_global(&entry->die) ? dwarf_diename(&entry->die) : NULL;
			char qualified[QUALIFIED_MAX];

			if (VEC_COUNT(names, const char *) >= LISTED_MAX)
				break;
			if (!name || *name == '_' || *name == '<' || dwarf_hasattr(&entry->die, DW_AT_specification))
				continue;
			qualified_name(&entry->die, true, qualified);
			if (*qualified != '_' && !starts_with(qualified, "std::") &&
			    !starts_with(qualified, "core::") && !starts_with(qualified, "alloc::"))
				names_add(names, name);
		}
	}
	vec_free(&indexes);
}
