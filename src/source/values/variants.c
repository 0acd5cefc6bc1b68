#include "source/values/variants.h"

#include <stdlib.h>

#include "base/util.h"
#include "base/vec.h"

struct reading {
	type_reader *type_of;
	struct vec enumerators, members;
	uint64_t lowest, highest;
	size_t untagged; /* 1 + its index */
};

static const struct type *unsigned_of_size(uint64_t size)
{
	return type_named(size == 1 ? "u8" : size == 2 ? "u16" : size == 4 ? "u32" : size == 8 ? "u64" : "");
}

static bool add_variant(Dwarf *dwarf, Dwarf_Die *variant, uint64_t tag_size, struct reading *reading)
{
	struct enumerator enumerator = {0};
	Dwarf_Attribute attribute;
	struct member member;
	Dwarf_Die fields;

	if (dwarf_child(variant, &fields) || !(enumerator.name = dwarf_diename(&fields)))
		return false;
	member = (struct member){enumerator.name, reading->type_of(dwarf, &fields),
				 8 * die_number(&fields, DW_AT_data_member_location, 0)};
	if (!dwarf_attr(variant, DW_AT_discr_value, &attribute)) {
		if (reading->untagged)
			return false;
		reading->untagged = VEC_COUNT(&reading->members, struct member) + 1;
	} else if (tag_size && attribute_number(&attribute, &enumerator.value)) {
		enumerator.value &= UINT64_MAX >> (64 - 8 * tag_size);
		reading->lowest = MIN(reading->lowest, enumerator.value);
		reading->highest = MAX(reading->highest, enumerator.value);
	} else {
		return false;
	}
	return vec_append(&reading->enumerators, &enumerator, sizeof enumerator) &&
	       vec_append(&reading->members, &member, sizeof member);
}

static bool read_all(Dwarf *dwarf, Dwarf_Die *part, struct member *tag, struct reading *reading)
{
	size_t count;
	Dwarf_Die die;

	if (die_follow(part, DW_AT_discr, &die)) {
		*tag = (struct member){NULL, unsigned_of_size(reading->type_of(dwarf, &die)->size),
				       8 * die_number(&die, DW_AT_data_member_location, 0)};
		if (!tag->type)
			return false;
	}
	EACH_CHILD(part, child)
		if (dwarf_tag(&child) == DW_TAG_variant &&
		    !add_variant(dwarf, &child, tag->type ? tag->type->size : 0, reading))
			return false;

	/* Beside a variant with no tag, the others' tags are a run of values that one of its fields never has. */
	count = VEC_COUNT(&reading->members, struct member);
	if (count == 1 && reading->untagged)
		tag->type = NULL;
	return count && (!reading->untagged || !tag->type || reading->highest - reading->lowest < count);
}

void read_variants(Dwarf *dwarf, Dwarf_Die *part, type_reader *type_of, struct type *type)
{
	struct reading reading = {type_of, .enumerators.on_heap = true, .members.on_heap = true, .lowest = UINT64_MAX};
	struct variants *variants = calloc(1, sizeof *variants);

	if (!variants || !read_all(dwarf, part, &variants->tag, &reading)) {
		free(variants);
		vec_free(&reading.enumerators);
		vec_free(&reading.members);
		return;
	}
	if (reading.untagged) {
		struct enumerator *untagged = VEC_AT(&reading.enumerators, struct enumerator, reading.untagged - 1);

		untagged->value = reading.highest + 1;
		variants->untagged = untagged;
		variants->lowest = reading.lowest;
	}
	type->kind = TYPE_ENUM;
	type->passing = PASS_UNKNOWN;
	type->count = VEC_COUNT(&reading.members, struct member);
	type->members = reading.members.data;
	type->enumerators = reading.enumerators.data;
	variants->plain =
		(struct type){type->name, TYPE_ENUM, .size = 8, .count = type->count, .enumerators = type->enumerators};
	type->variants = variants;
}
