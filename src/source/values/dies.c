#include "source/values/dies.h"

#define CHAIN_MAX 16

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *found)
{
	Dwarf_Attribute value;

	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &value), found);
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;
	bool flag;

	return dwarf_formflag(dwarf_attr_integrate(die, attribute, &value), &flag) == 0 && flag;
}

bool attribute_number(Dwarf_Attribute *attribute, uint64_t *number)
{
	if (attribute && (attribute->form == DW_FORM_sdata || attribute->form == DW_FORM_implicit_const))
		return dwarf_formsdata(attribute, (Dwarf_Sword *)number) == 0;
	return dwarf_formudata(attribute, number) == 0;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
	Dwarf_Attribute value;
	uint64_t number;

	return attribute_number(dwarf_attr_integrate(die, attribute, &value), &number) ? number : otherwise;
}

const char *die_text(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;

	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

/* Unlike dwarf_decl_file(), this takes the file number 0 of DWARF 5. */
const char *die_file(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	Dwarf_Files *files;
	Dwarf_Word number;
	Dwarf_Die unit;

	if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) ||
	    !dwarf_cu_die(found.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, number, NULL, NULL);
}

const char *die_symbol(Dwarf_Die *die)
{
	return die_text(die, DW_AT_linkage_name) ?: die_text(die, DW_AT_MIPS_linkage_name) ?: dwarf_diename(die);
}

static Dwarf_Die end_of_chain(Dwarf_Die *die, unsigned link, unsigned other_link)
{
	Dwarf_Die last = *die, next;
	Dwarf_Attribute value;

	for (int i = 0; i < CHAIN_MAX; i++, last = next)
		if (!dwarf_formref_die(dwarf_attr(&last, link, &value) ?: dwarf_attr(&last, other_link, &value), &next))
			break;
	return last;
}

Dwarf_Die die_origin(Dwarf_Die *die)
{
	return end_of_chain(die, DW_AT_abstract_origin, DW_AT_abstract_origin);
}

Dwarf_Die die_declaration(Dwarf_Die *die)
{
	return end_of_chain(die, DW_AT_abstract_origin, DW_AT_specification);
}

bool die_plain_type(Dwarf_Die *die, Dwarf_Die *type)
{
	if (!die_follow(die, DW_AT_type, type) || dwarf_peel_type(type, type))
		return false;
	*type = end_of_chain(type, DW_AT_signature, DW_AT_signature);
	return true;
}

static enum source_language unit_language(Dwarf_Die *die)
{
	enum { DWARF_CXX17 = 0x2a, DWARF_CXX20, DWARF_C17 }; /* newer than some dwarf.h */
	Dwarf_Die unit;

	switch (dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case DWARF_C17:
		return LANGUAGE_C;
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
	case DWARF_CXX17:
	case DWARF_CXX20:
		return LANGUAGE_CXX;
	case DW_LANG_Rust:
		return LANGUAGE_RUST;
	case DW_LANG_Go:
		return LANGUAGE_GO;
	default:
		return LANGUAGE_OTHER;
	}
}

/* After link-time optimisation the origin's unit knows best. One that dwz made may not know at all. */
enum source_language die_language(Dwarf_Die *die)
{
	Dwarf_Die origin = die_origin(die);

	return unit_language(&origin) ?: unit_language(die);
}

Dwarf_Die *die_walk_next(struct die_walk *walk, bool descend)
{
	Dwarf_Die *at = &walk->path[walk->depth];

	if (descend && walk->depth + 1 < DIE_DEPTH_MAX && dwarf_child(at, at + 1) == 0)
		return &walk->path[++walk->depth];
	for (; walk->depth; walk->depth--, at--) {
		const void *before = at->addr;

		if (dwarf_siblingof(at, at) == 0 && at->addr > before)
			return at;
	}
	return NULL;
}
