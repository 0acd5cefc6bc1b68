#include "source/values/declarations.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"

#define STEPS_MAX 32
#define PARAMETERS_MAX 16
#define NESTING_MAX 2 /* of parameter lists */

uint64_t subrange_length(Dwarf_Die *subrange)
{
	uint64_t by_bounds = die_number(subrange, DW_AT_upper_bound, -1) + 1;
	uint64_t length = die_number(subrange, DW_AT_count, by_bounds);

	return length >> 48 ? 0 : length;
}

static void surround(char text[DECLARATION_MAX], const char *before, const char *after)
{
	char whole[DECLARATION_MAX];

	if (snprintf(whole, sizeof whole, "%s%s%s", before, text, after) >= 0)
		memcpy(text, whole, strlen(whole) + 1);
}

static void put_word_before(char text[DECLARATION_MAX], const char *word)
{
	if (*text && *text != '[' && *word)
		surround(text, " ", "");
	surround(text, word, "");
}

static void declare(Dwarf_Die *type, char text[DECLARATION_MAX], int nesting);

/* NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX levels at most */
static void add_parameters(Dwarf_Die *function, char text[DECLARATION_MAX], int nesting)
{
	size_t count = 0;

	surround(text, "", "(");
	EACH_CHILD(function, child) {
		char parameter[DECLARATION_MAX] = "";
		bool is_rest = nesting == NESTING_MAX || count == PARAMETERS_MAX ||
			       dwarf_tag(&child) != DW_TAG_formal_parameter;
		Dwarf_Die type;

		if (!is_rest)
			declare(die_follow(&child, DW_AT_type, &type) ? &type : NULL, parameter, nesting + 1);
		surround(text, "", count++ ? ", " : "");
		surround(text, "", is_rest ? "..." : parameter);
		if (is_rest)
			break;
	}
	surround(text, "", ")");
}

static void add_dimensions(Dwarf_Die *array, char text[DECLARATION_MAX])
{
	EACH_CHILD(array, child) {
		char dimension[24] = "[]";

		if (subrange_length(&child))
			snprintf(dimension, sizeof dimension, "[%" PRIu64 "]", subrange_length(&child));
		surround(text, "", dimension);
	}
}

static const char *keyword_of(Dwarf_Die *type)
{
	if (dwarf_diename(type) && die_language(type) != LANGUAGE_C)
		return "";
	switch (dwarf_tag(type)) {
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		return "struct";
	case DW_TAG_union_type:
		return "union";
	case DW_TAG_enumeration_type:
		return "enum";
	default:
		return "";
	}
}

/* Builds outwards from the name that `text` starts as. A qualifier waits for the pointer or the name that it is on. */
/* NOLINTNEXTLINE(misc-no-recursion): see add_parameters() */
static void declare(Dwarf_Die *type, char text[DECLARATION_MAX], int nesting)
{
	bool is_const = false;
	Dwarf_Die at;

	for (int step = 0; type && step < STEPS_MAX; step++, type = die_follow(&at, DW_AT_type, &at) ? &at : NULL) {
		int tag = dwarf_tag(type);

		at = *type;
		die_follow(&at, DW_AT_signature, &at);
		if (dwarf_diename(&at) || *keyword_of(&at)) {
			put_word_before(text, dwarf_diename(&at) ?: "{...}");
			put_word_before(text, keyword_of(&at));
			put_word_before(text, is_const ? "const" : "");
			return;
		}
		if ((tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type) && (*text == '*' || *text == '&'))
			surround(text, "(", ")");
		if (tag == DW_TAG_const_type) {
			is_const = true;
		} else if (tag == DW_TAG_array_type) {
			add_dimensions(&at, text);
		} else if (tag == DW_TAG_subroutine_type) {
			add_parameters(&at, text, nesting);
		} else if (tag == DW_TAG_pointer_type || tag == DW_TAG_ptr_to_member_type) {
			put_word_before(text, is_const ? "const" : "");
			surround(text, "*", "");
			is_const = false;
		} else if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
			surround(text, tag == DW_TAG_reference_type ? "&" : "&&", "");
			is_const = false;
		}
	}
	put_word_before(text, type ? "?" : is_const ? "const void" : "void");
}

void write_declaration(Dwarf_Die *type, const char *name, char text[DECLARATION_MAX])
{
	*text = '\0';
	surround(text, name, "");
	declare(type, text, 0);
}

void write_declaration_of(Dwarf_Die *die, const char *name, char text[DECLARATION_MAX])
{
	Dwarf_Die type;

	write_declaration(die_follow(die, DW_AT_type, &type) ? &type : NULL, name, text);
}
