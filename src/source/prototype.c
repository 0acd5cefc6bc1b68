#include "source/prototype.h"

#include <stdio.h>

#include "base/util.h"
#include "source/debug_info.h"
#include "source/values/declarations.h"
#include "source/values/position.h"
#include "source/values/unit_index.h"

static void append(char text[PROTOTYPE_MAX], const char *more)
{
	size_t used = strlen(text), length = MIN(strlen(more), PROTOTYPE_MAX - 1 - used);

	memcpy(text + used, more, length);
	text[used + length] = '\0';
}

static void append_parameter(char text[PROTOTYPE_MAX], Dwarf_Die *parameter, bool is_rust)
{
	const char *name = dwarf_diename(parameter);
	char declaration[DECLARATION_MAX];

	if (is_rust) {
		append(text, name ?: "_");
		append(text, ": ");
	}
	write_declaration_of(parameter, name && !is_rust ? name : "", declaration);
	append(text, declaration);
}

static void append_parameters(char text[PROTOTYPE_MAX], Dwarf_Die *function, enum source_language language)
{
	Dwarf_Die origin = die_origin(function);
	struct vec parameters = {.on_heap = true};
	size_t count = 0;

	append(text, "(");
	find_parameters(function, &parameters);
	VEC_EACH(&parameters, struct parameter_dies, parameter) {
		if (die_flag(&parameter->declared, DW_AT_artificial))
			continue;
		append(text, count++ ? ", " : "");
		append_parameter(text, &parameter->declared, language == LANGUAGE_RUST);
	}
	vec_free(&parameters);
	EACH_CHILD(&origin, child)
		if (dwarf_tag(&child) == DW_TAG_unspecified_parameters)
			append(text, count++ ? ", ..." : "...");
	append(text, !count && language == LANGUAGE_C ? "void)" : ")");
}

/* A constructor and a destructor have no result, not even void. */
static bool is_structor(Dwarf_Die *function)
{
	const char *name = dwarf_diename(function) ?: "";
	Dwarf_Die parent = *function;
	size_t length = strcspn(name, "<");

	return *name == '~' ||
	       (die_go_to_parent(&parent) && tag_is_struct(dwarf_tag(&parent)) && dwarf_diename(&parent) &&
		strcspn(dwarf_diename(&parent), "<") == length && strncmp(dwarf_diename(&parent), name, length) == 0);
}

/* C writes the result's type round the rest, which a # stands for at first. */
static void write_prototype(Dwarf_Die *function, char text[PROTOTYPE_MAX])
{
	enum source_language language = die_language(function);
	char name[QUALIFIED_MAX], result[DECLARATION_MAX], *after = NULL;

	write_declaration_of(function, language == LANGUAGE_RUST ? "" : "#", result);
	if (language == LANGUAGE_RUST) {
		append(text, "fn ");
	} else if (!is_structor(function) && (after = strrchr(result, '#'))) {
		*after++ = '\0';
		append(text, result);
	}
	qualified_name(function, false, name);
	append(text, name);
	append_parameters(text, function, language);
	append(text, after ?: "");
	if (language == LANGUAGE_RUST && dwarf_hasattr_integrate(function, DW_AT_type)) {
		append(text, " -> ");
		append(text, result);
	}
}

void describe_function(struct module *module, uintptr_t address, uint64_t die_offset,
		       struct function_description *description)
{
	Dwarf *dwarf = module_dwarf(module);
	struct source_position position;
	Dwarf_Die *function = die_offset ? &position.blocks[0] : &position.function;

	*description = (struct function_description){0};
	if (!dwarf || !find_position(dwarf, address - module->bias, die_offset, &position))
		return;
	description->file = die_file(function, DW_AT_decl_file);
	description->line = die_number(function, DW_AT_decl_line, 0);
	if (function_has_values(&position.function))
		write_prototype(function, description->prototype);
}
