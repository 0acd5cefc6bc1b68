#include "source/rust_calls.h"

#include "base/util.h"
#include "source/call_layout.h"
#include "source/values/registers.h"

#define VISITS_MAX 256

/* Between these versions, an enum's variants came to share a register whatever their integers' and pointers' types. */
#define LAST_WITH_EQUAL_SCALARS 75
#define FIRST_WITH_MIXED_SCALARS 80
#define FIRST_WITH_ONE_WORD_BY_VALUE 63

/* What Rust makes of a value before LLVM passes it as C would: up to two scalars, or its address. */
struct lowered {
	bool is_unknown, is_indirect;
	size_t count;
	struct member scalars[2];
};

struct survey {
	long version;
	unsigned visits;
	bool is_unsure;
};

static const struct type unplaceable = {"", TYPE_OPAQUE};

static bool add_scalar(struct lowered *lowered, struct member scalar)
{
	if (lowered->count == COUNT_OF(lowered->scalars))
		return false;
	lowered->scalars[lowered->count++] = scalar;
	return true;
}

static bool share_register(struct survey *survey, const struct member *a, const struct member *b)
{
	bool is_float = a->type->kind == TYPE_FLOAT;

	if (a->bit_offset != b->bit_offset || a->type->size != b->type->size ||
	    is_float != (b->type->kind == TYPE_FLOAT))
		return false;
	if (is_float || (!a->type->target == !b->type->target && a->type->is_signed == b->type->is_signed))
		return true;
	survey->is_unsure |= survey->version > LAST_WITH_EQUAL_SCALARS && survey->version < FIRST_WITH_MIXED_SCALARS;
	return survey->version >= FIRST_WITH_MIXED_SCALARS;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by VISITS_MAX */
static bool find_scalars(struct survey *survey, const struct type *type, uint64_t offset, struct lowered *lowered);

/* With a tag of its own, an enum is that and what its variants have in common. Else it is its one variant with data. */
static bool find_in_variants(struct survey *survey, const struct type *type, uint64_t offset, struct lowered *lowered)
{
	const struct variants *variants = type->variants;
	struct member tag = {NULL, variants->tag.type, offset + variants->tag.bit_offset};
	struct lowered common = {0};

	for (size_t i = 0; i < type->count; i++) {
		struct lowered fields = {0};

		if (!find_scalars(survey, type->members[i].type, offset + type->members[i].bit_offset, &fields))
			return false;
		if (!fields.count)
			continue;
		if (variants->untagged ? variants->untagged != &type->enumerators[i]
				       : fields.count > 1 || (common.count &&
							      !share_register(survey, common.scalars, fields.scalars)))
			return false;
		common = fields;
	}
	if (!variants->untagged && !add_scalar(lowered, tag))
		return false;
	for (size_t i = 0; i < common.count; i++)
		if (!add_scalar(lowered, common.scalars[i]))
			return false;
	return true;
}

/* Fails if the value is anything but two scalars at most. */
static bool find_scalars(struct survey *survey, const struct type *type, uint64_t offset, struct lowered *lowered)
{
	bool is_opaque = type_complete(type)->kind == TYPE_OPAQUE && type->passing != PASS_AS_INTEGER;

	survey->is_unsure |= is_opaque || ++survey->visits > VISITS_MAX;
	if (survey->is_unsure || (type->size && type->kind == TYPE_ARRAY))
		return false;
	if (!type->size)
		return true;
	if (type->variants)
		return find_in_variants(survey, type, offset, lowered);
	if (type->kind != TYPE_STRUCT)
		return add_scalar(lowered, (struct member){NULL, type, offset});
	for (size_t i = 0; i < type->count; i++)
		if (!find_scalars(survey, type->members[i].type, offset + type->members[i].bit_offset, lowered))
			return false;
	return true;
}
/* NOLINTEND(misc-no-recursion) */

static struct lowered lower(const struct type *type, long version)
{
	struct survey survey = {version};
	struct lowered lowered = {0};
	struct member *pair = lowered.scalars;
	bool is_sure;

	if (find_scalars(&survey, type, 0, &lowered) && !survey.is_unsure) {
		if (lowered.count == 2 && pair[0].bit_offset > pair[1].bit_offset)
			lowered = (struct lowered){.count = 2, .scalars = {pair[1], pair[0]}};
		lowered.is_unknown = lowered.count == 2 && pair[0].bit_offset == pair[1].bit_offset; /* a union */

		/* Versions differ in where an integer of 16 bytes goes. */
		for (size_t i = 0; i < lowered.count; i++)
			lowered.is_unknown |= pair[i].type->size > 8;
		return lowered;
	}

	/* What is not understood may be a pair, unless it is too large for that or too well aligned. */
	is_sure = !survey.is_unsure;
	if (type->size > 32 || (type->size > 16 && (is_sure || type->alignment <= 8)) ||
	    (type->size > 8 && is_sure && version >= FIRST_WITH_ONE_WORD_BY_VALUE))
		return (struct lowered){false, true, 1, {{.type = type_named("ptr")}}};
	if (type->size && type->size <= 8 && (is_sure || type->size == type->alignment))
		return (struct lowered){false, false, 1, {{.type = type_named("u64")}}};
	return (struct lowered){true};
}

static struct location join(const struct lowered *lowered, const struct variable *scalars)
{
	struct location location = {0};
	uint64_t at = 0;

	for (size_t i = 0; i < lowered->count; i++) {
		struct piece piece = scalars[i].location.pieces[0];
		uint64_t offset = lowered->scalars[i].bit_offset / 8;

		if (!scalars[i].location.count || offset < at)
			return (struct location){0};
		if (lowered->is_indirect)
			return location_in_memory(piece.in_memory ? node_load(piece.node, 8, MOMENT_ENTRY)
								  : piece.node);
		location_add(&location, (struct piece){offset - at, false, node_null()});
		piece.size = lowered->scalars[i].type->size;
		location_add(&location, piece);
		at = offset + piece.size;
	}
	return location;
}

/* A type that C returns as Rust does this one. Of pairs, that holds only for integers. */
static const struct type *returned_as(const struct lowered *lowered)
{
	static const struct type word = {"", TYPE_INTEGER, .size = 8};
	static const struct member words[] = {{"", &word}, {"", &word, 64}};
	static const struct type pair = {"", TYPE_STRUCT, .size = 16, .count = 2, .members = words};
	static const struct type large = {"", TYPE_STRUCT, .passing = PASS_BY_REFERENCE};

	if (lowered->is_unknown || lowered->is_indirect)
		return lowered->is_unknown ? &unplaceable : &large;
	return lowered->count == 2 ? &pair : lowered->count ? lowered->scalars[0].type : type_named("void");
}

static struct location result_location(const struct lowered *lowered, const struct location *returned)
{
	struct variable scalars[2] = {0};

	if (lowered->is_indirect)
		return *returned;
	for (size_t i = 0; i < lowered->count && i < returned->count; i++)
		if (lowered->count == 1 || lowered->scalars[i].type->kind != TYPE_FLOAT)
			scalars[i].location = (struct location){1, {returned->pieces[i]}};
	return lowered->is_unknown ? (struct location){0} : join(lowered, scalars);
}

void place_rust_call(struct variable *parameters, size_t count, struct variable *result, long version)
{
	struct variable *scalars = nodes_allocate(2 * count * sizeof *scalars);
	struct lowered returned = lower(result->type, version);
	struct variable stand_in = {.type = returned_as(&returned)};
	size_t used = 0;

	if (!scalars)
		return;
	for (size_t i = 0; i < count; i++) {
		struct lowered lowered = lower(parameters[i].type, version);

		for (size_t part = 0; part < lowered.count; part++)
			scalars[used++].type = lowered.is_unknown ? &unplaceable : lowered.scalars[part].type;
		if (lowered.is_unknown && !lowered.count)
			scalars[used++].type = &unplaceable;
	}
	place_call(scalars, used, &stand_in);
	result->location = result_location(&returned, &stand_in.location);
	for (size_t i = 0; i < count; i++) {
		struct lowered lowered = lower(parameters[i].type, version);

		parameters[i].location = join(&lowered, scalars);
		scalars += lowered.is_unknown ? MAX(lowered.count, 1) : lowered.count;
	}
}
