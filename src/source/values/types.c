#include "source/values/types.h"

#include <stdlib.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "source/values/classes.h"
#include "source/values/containers.h"
#include "source/values/declarations.h"
#include "source/values/definitions.h"
#include "source/values/go_kinds.h"
#include "source/values/unit_index.h"
#include "source/values/variants.h"

#define NESTING_MAX 64
#define DIMENSIONS_MAX 16

struct kept_type {
	struct type type;
	Dwarf *dwarf;
	Dwarf_Die die;
	const struct type *plain; /* what a typedef or a qualified type stands for */
};

static const struct type unknown_type = {"an unknown type", TYPE_OPAQUE};
static struct hash_map by_die = {.entries.on_heap = true}; /* by its address in memory */

static bool is_plain_char(Dwarf_Die *pointer_or_array)
{
	const char *name;
	Dwarf_Die target;

	return die_plain_type(pointer_or_array, &target) && dwarf_tag(&target) == DW_TAG_base_type &&
	       (name = dwarf_diename(&target)) && die_number(&target, DW_AT_byte_size, 0) == 1 &&
	       (strcmp(name, "char") == 0 || strcmp(name, "char8_t") == 0);
}

static bool fits_a_register(uint64_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static void read_base_type(Dwarf_Die *die, struct type *type)
{
	uint64_t encoding = die_number(die, DW_AT_encoding, 0);
	const char *name = dwarf_diename(die) ?: "";
	bool is_long_double = strstr(name, "long double") || strstr(name, "_Float64x");

	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	if (!type->size) {
		type->kind = TYPE_VOID; /* Rust's () and ! */
	} else if (encoding == DW_ATE_float) {
		if (type->size == sizeof(float) || type->size == sizeof(double))
			type->kind = TYPE_FLOAT;
		else
			type->passing = is_long_double ? PASS_AS_LONG_DOUBLE : PASS_AS_FLOAT;
	} else if (encoding == DW_ATE_complex_float) {
		type->passing = strstr(name, "128") ? PASS_UNKNOWN : PASS_AS_COMPLEX;
	} else if (type->is_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
		   encoding == DW_ATE_UTF || encoding == DW_ATE_boolean) {
		if (fits_a_register(type->size))
			type->kind = encoding == DW_ATE_boolean ? TYPE_BOOL : TYPE_INTEGER;
		else
			type->passing = PASS_AS_INTEGER;
	}
}

static bool enum_is_signed(Dwarf_Die *die)
{
	uint64_t encoding = die_number(die, DW_AT_encoding, 0);
	Dwarf_Attribute value;
	Dwarf_Die underlying;

	if (die_plain_type(die, &underlying))
		encoding = die_number(&underlying, DW_AT_encoding, encoding);
	if (encoding)
		return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	EACH_CHILD(die, child)
		if (dwarf_attr(&child, DW_AT_const_value, &value) && value.form == DW_FORM_sdata &&
		    (int64_t)die_number(&child, DW_AT_const_value, 0) < 0)
			return true;
	return false;
}

static void read_enum(Dwarf_Die *die, struct type *type)
{
	struct vec enumerators = {.on_heap = true};
	Dwarf_Die underlying;

	if (!type->size && die_plain_type(die, &underlying))
		type->size = die_number(&underlying, DW_AT_byte_size, 0);
	if (!fits_a_register(type->size))
		return;
	type->kind = TYPE_ENUM;
	type->is_signed = enum_is_signed(die);
	EACH_CHILD(die, child) {
		struct enumerator found = {dwarf_diename(&child), die_number(&child, DW_AT_const_value, 0)};
		unsigned bits = 8 * type->size;

		found.value = type->is_signed ? (uint64_t)sign_extend(found.value, bits)
					      : found.value & UINT64_MAX >> (64 - bits);
		if (dwarf_tag(&child) == DW_TAG_enumerator && found.name)
			vec_append(&enumerators, &found, sizeof found);
	}
	type->enumerators = enumerators.data;
	type->count = VEC_COUNT(&enumerators, struct enumerator);
}

/* The Itanium ABI's way to a virtual base: this + *(*this - N). Returns N, or 0 for any other expression. */
static uint32_t virtual_offset(const Dwarf_Op *steps, size_t count)
{
	if (count != 6 || steps[0].atom != DW_OP_dup || steps[1].atom != DW_OP_deref || steps[3].atom != DW_OP_minus ||
	    steps[4].atom != DW_OP_deref || steps[5].atom != DW_OP_plus)
		return 0;
	if (steps[2].atom >= DW_OP_lit0 && steps[2].atom <= DW_OP_lit31)
		return steps[2].atom - DW_OP_lit0;
	return steps[2].atom >= DW_OP_const1u && steps[2].atom <= DW_OP_consts ? steps[2].number : 0;
}

static bool member_offset(Dwarf_Die *die, uint64_t *offset, uint32_t *in_table)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	size_t count;

	if (!dwarf_attr(die, DW_AT_data_member_location, &attribute) || attribute_number(&attribute, offset))
		return true;
	if (dwarf_getlocation(&attribute, &steps, &count))
		return false;
	if (count != 1 || steps->atom != DW_OP_plus_uconst) {
		*in_table = virtual_offset(steps, count);
		return *in_table;
	}
	*offset = steps->number;
	return true;
}

static bool read_member(Dwarf *dwarf, Dwarf_Die *die, struct member *member)
{
	uint64_t offset = 0, bit_size = die_number(die, DW_AT_bit_size, 0);
	uint32_t in_table = 0;

	if (!member_offset(die, &offset, &in_table) || bit_size > 64)
		return false;
	*member = (struct member){dwarf_tag(die) == DW_TAG_member ? dwarf_diename(die) : NULL, type_of(dwarf, die),
				  die_number(die, DW_AT_data_bit_offset, 8 * offset), bit_size, in_table};

	/* The older form counts from the top of the storage unit. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		member->bit_offset += 8 * die_number(die, DW_AT_byte_size, member->type->size) -
				      die_number(die, DW_AT_bit_offset, 0) - bit_size;
	return true;
}

static void read_members(Dwarf *dwarf, Dwarf_Die *definition, struct type *type)
{
	struct vec members = {.on_heap = true};

	type->size = die_number(definition, DW_AT_byte_size, 0);
	type->alignment = die_number(definition, DW_AT_alignment, 0);
	type->passing = class_is_passed_by_reference(definition) ? PASS_BY_REFERENCE : PASS_BY_KIND;
	EACH_CHILD(definition, child) {
		int tag = dwarf_tag(&child);
		struct member member;

		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&child, DW_AT_declaration) ||
		    starts_with(dwarf_diename(&child) ?: "", "_vptr"))
			continue;
		type->alignment = MAX(type->alignment, die_number(&child, DW_AT_alignment, 0));
		if ((!read_member(dwarf, &child, &member) || !vec_append(&members, &member, sizeof member)) &&
		    type->passing == PASS_BY_KIND)
			type->passing = PASS_UNKNOWN;
	}
	type->members = members.data;
	type->count = VEC_COUNT(&members, struct member);
}

/* C lets each unit have a struct of its own under one name, so there the definition must be the only one. */
static bool find_definition(Dwarf *dwarf, Dwarf_Die *declaration, Dwarf_Die *definition)
{
	char wanted[QUALIFIED_MAX], name[QUALIFIED_MAX];
	size_t cursor = 0, count = 0;
	Dwarf_Die candidate;

	if (!dwarf_diename(declaration))
		return false;
	qualified_name(declaration, false, wanted);
	while (next_definition(dwarf, dwarf_diename(declaration), &cursor, &candidate)) {
		if (!tag_is_struct(dwarf_tag(&candidate)))
			continue;
		qualified_name(&candidate, false, name);
		if (strcmp(name, wanted) != 0)
			continue;
		*definition = candidate;
		if (count++ || die_language(declaration) == LANGUAGE_CXX)
			break;
	}
	return count == 1;
}

/* NOLINTBEGIN(misc-no-recursion): type_from_die() stops at NESTING_MAX */
static void read_list(Dwarf *dwarf, Dwarf_Die *die, struct type *type)
{
	Dwarf_Die element;

	if (!describe_list(die, type, &element))
		return;
	type->target = type_from_die(dwarf, &element);
	if (strcmp(type->target->name, "u8") == 0 && type->list_form == LIST_COUNTED)
		type->text_form = TEXT_COUNTED;
}

static void complete_struct(struct type *type)
{
	struct kept_type *kept = (struct kept_type *)type;
	Dwarf_Die definition = kept->die;

	if (dwarf_hasattr(&definition, DW_AT_declaration) &&
	    (type->text_form || !find_definition(kept->dwarf, &kept->die, &definition)))
		return;
	read_members(kept->dwarf, &definition, type);
	if (!type->list_form)
		read_list(kept->dwarf, &definition, type);
	describe_wrapper(&definition, type);
}

static void read_struct(Dwarf *dwarf, Dwarf_Die *die, struct type *type)
{
	type->alignment = die_number(die, DW_AT_alignment, 0);
	if (die_language(die) == LANGUAGE_RUST) {
		EACH_CHILD(die, child) {
			if (dwarf_tag(&child) == DW_TAG_variant_part) {
				read_variants(dwarf, &child, type_of, type);
				return;
			}
		}
		read_list(dwarf, die, type);
	}
	type->kind = TYPE_STRUCT;
	type->passing = PASS_UNKNOWN;
	type->complete = complete_struct;
	describe_standard_string(die, type);
}

static void copy_plain(struct kept_type *kept)
{
	const char *name = kept->type.name;

	kept->type = *kept->plain;
	/* Go calls a generic function's types .param0 and so on. */
	if (*name != '.')
		kept->type.name = name;
}

static void complete_alias(struct type *type)
{
	struct kept_type *kept = (struct kept_type *)type;

	type_complete(kept->plain);
	copy_plain(kept);
}

static void read_alias(struct kept_type *kept)
{
	kept->plain = type_of(kept->dwarf, &kept->die);
	copy_plain(kept);
	if (kept->type.complete) {
		if (kept->type.complete == complete_alias)
			kept->plain = ((const struct kept_type *)kept->plain)->plain;
		kept->type.complete = complete_alias;
	}
}

static void read_array(Dwarf *dwarf, Dwarf_Die *die, struct type *type)
{
	const struct type *element = type_of(dwarf, die);
	uint64_t lengths[DIMENSIONS_MAX];
	size_t count = 0;

	EACH_CHILD(die, child) {
		if (count == DIMENSIONS_MAX)
			return;
		lengths[count++] = subrange_length(&child);
	}
	if (!element->size)
		type_complete(element);
	for (bool is_text = is_plain_char(die); count--; is_text = false) {
		struct type *row = count ? calloc(1, sizeof *row) : type;

		if (!row)
			return;
		*row = (struct type){type->name, TYPE_ARRAY, is_text ? TEXT_TERMINATED : TEXT_NONE,
				     .size = lengths[count] * element->size, .target = element};
		element = row;
	}
	if (die_flag(die, DW_AT_GNU_vector))
		type->passing = PASS_AS_VECTOR;
}

static void read_member_pointer(Dwarf_Die *die, struct type *type)
{
	static const struct type word = {"ptrdiff_t", TYPE_INTEGER, .is_signed = true, .size = 8};
	static const struct member members[] = {{"function", &word}, {"adjustment", &word, 64}};
	Dwarf_Die target;

	if (die_plain_type(die, &target) && dwarf_tag(&target) == DW_TAG_subroutine_type)
		*type = (struct type){type->name, TYPE_STRUCT, .size = 16, .count = 2, .members = members};
	else
		*type = (struct type){type->name, TYPE_INTEGER, .is_signed = true, .size = 8};
}

static void read_pointer(Dwarf *dwarf, Dwarf_Die *die, enum type_kind kind, struct type *type)
{
	/* A type is made whole before it is used, so one that leads back to itself points at something opaque. */
	const struct type *target = type_of(dwarf, die);

	/* Rust's other references are used as pointers are. */
	if (*type->name == '&' && target->kind == TYPE_STRUCT && (target->text_form || target->list_form))
		kind = TYPE_REFERENCE;
	*type = (struct type){type->name, kind,
			      kind == TYPE_POINTER && is_plain_char(die) ? TEXT_TERMINATED : TEXT_NONE, .size = 8,
			      .target = target};
}

static void read_type(struct kept_type *kept)
{
	struct type *type = &kept->type;
	Dwarf_Die *die = &kept->die;
	const char *name = dwarf_diename(die) ?: "";

	type->size = die_number(die, DW_AT_byte_size, 0);
	if (read_go_kind(kept->dwarf, die, type_from_die, type))
		return;
	switch (dwarf_tag(die)) {
	case DW_TAG_typedef:
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_restrict_type:
	case DW_TAG_atomic_type:
		read_alias(kept);
		break;
	case DW_TAG_base_type:
		read_base_type(die, type);
		break;
	case DW_TAG_enumeration_type:
		read_enum(die, type);
		break;
	case DW_TAG_unspecified_type:
		if (strstr(name, "nullptr"))
			read_pointer(kept->dwarf, die, TYPE_POINTER, type);
		break;
	case DW_TAG_pointer_type:
		read_pointer(kept->dwarf, die, TYPE_POINTER, type);
		break;
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		read_pointer(kept->dwarf, die, TYPE_REFERENCE, type);
		break;
	case DW_TAG_ptr_to_member_type:
		read_member_pointer(die, type);
		break;
	case DW_TAG_array_type:
		read_array(kept->dwarf, die, type);
		break;
	case DW_TAG_subroutine_type:
		type->kind = TYPE_FUNCTION;
		break;
	default:
		if (tag_is_struct(dwarf_tag(die)))
			read_struct(kept->dwarf, die, type);
	}
}

const struct type *type_from_die(Dwarf *dwarf, Dwarf_Die *die)
{
	static unsigned nesting;
	char name[DECLARATION_MAX];
	struct kept_type *kept;
	Dwarf_Die defined = *die;
	uint64_t *known;

	die_follow(die, DW_AT_signature, &defined);
	known = hash_map_put(&by_die, (uintptr_t)defined.addr);
	if (known && *known)
		return (const struct type *)*known;
	write_declaration(&defined, "", name);
	if (!known || nesting == NESTING_MAX || !(kept = malloc(sizeof *kept + strlen(name) + 1)))
		return &unknown_type;
	*kept = (struct kept_type){{memcpy(kept + 1, name, strlen(name) + 1), TYPE_OPAQUE}, dwarf, defined};
	*known = (uintptr_t)&unknown_type;
	nesting++;
	read_type(kept);
	nesting--;
	known = hash_map_put(&by_die, (uintptr_t)defined.addr);
	if (known)
		*known = (uintptr_t)kept;
	return &kept->type;
}

/* A function that is declared so has the deduced type at its definition, where no type means void. */
static bool is_still_auto(Dwarf_Die *die, Dwarf_Die *type)
{
	const char *name = dwarf_tag(type) == DW_TAG_unspecified_type ? dwarf_diename(type) : NULL;

	return name && strstr(name, "auto") && dwarf_tag(die) == DW_TAG_subprogram &&
	       !dwarf_hasattr(die, DW_AT_declaration);
}

const struct type *type_of(Dwarf *dwarf, Dwarf_Die *die)
{
	Dwarf_Die type;

	if (die_follow(die, DW_AT_type, &type))
		return is_still_auto(die, &type) ? type_named("void") : type_from_die(dwarf, &type);
	return dwarf_hasattr_integrate(die, DW_AT_type) ? &unknown_type : type_named("void");
}
/* NOLINTEND(misc-no-recursion) */
