#include "source/call_layout.h"

#include "arch/calls.h"
#include "base/util.h"
#include "source/values/registers.h"

#define SMALL_MAX 128	 /* no larger value goes in registers */
#define VISITS_MAX 65536 /* ends the walk through a type that holds itself */

struct nested {
	const struct type *type;
	uint64_t offset;
};

struct survey {
	struct value_shape shape;
	struct vec pending;
	bool is_mixed;
	uint64_t filled; /* bit n: there is an element at n times its size */
};

static void note_bytes(struct survey *survey, unsigned class, uint64_t offset, uint64_t size)
{
	survey->shape.classes |= class;
	for (uint64_t word = 0; word < COUNT_OF(survey->shape.word_classes); word++)
		if (offset < 8 * word + 8 && offset + size > 8 * word)
			survey->shape.word_classes[word] |= class;
}

static bool note_scalar(struct survey *survey, unsigned class, uint64_t offset, uint64_t size)
{
	struct value_shape *shape = &survey->shape;

	if (!size || size > SMALL_MAX || size & (size - 1))
		return false;
	survey->is_mixed |= shape->classes && (shape->classes != class || shape->element_size != size);
	shape->element_size = size;
	shape->is_packed |= offset % size != 0;
	shape->alignment = MAX(shape->alignment, size);
	if (offset / size < 64)
		survey->filled |= UINT64_C(1) << offset / size;
	note_bytes(survey, class, offset, size);
	return true;
}

static bool visit_later(struct survey *survey, const struct type *type, uint64_t offset)
{
	return vec_append(&survey->pending, &(struct nested){type, offset}, sizeof(struct nested));
}

static bool visit_members(struct survey *survey, const struct type *type, uint64_t offset)
{
	for (const struct member *member = type->members; member < type->members + type->count; member++) {
		uint64_t at = offset + member->bit_offset / 8;

		if (member->bit_size) {
			note_bytes(survey, CLASS_INTEGER, at, (member->bit_offset % 8 + member->bit_size + 7) / 8);
			survey->is_mixed = true;
		} else if (!visit_later(survey, member->type, at)) {
			return false;
		}
	}
	return true;
}

static bool visit_elements(struct survey *survey, const struct type *type, uint64_t offset)
{
	uint64_t step = type_complete(type->target)->size;

	for (uint64_t at = 0; step && at < type->size && (!at || survey->shape.size <= SMALL_MAX); at += step)
		if (at >= SMALL_MAX || !visit_later(survey, type->target, offset + at))
			return false;
	return true;
}

static bool visit(struct survey *survey, const struct type *type, uint64_t offset)
{
	uint64_t half = type->size / 2;

	survey->shape.alignment = MAX(survey->shape.alignment, type->alignment);
	switch (type->passing) {
	case PASS_UNKNOWN:
		return false;
	case PASS_AS_INTEGER:
		return note_scalar(survey, CLASS_INTEGER, offset, type->size);
	case PASS_AS_FLOAT:
		return note_scalar(survey, CLASS_FLOAT, offset, type->size);
	case PASS_AS_LONG_DOUBLE:
		return note_scalar(survey, CLASS_LONG_DOUBLE, offset, type->size);
	case PASS_AS_VECTOR:
		return note_scalar(survey, CLASS_VECTOR, offset, type->size);
	case PASS_AS_COMPLEX:
		return note_scalar(survey, half > 8 ? CLASS_LONG_DOUBLE : CLASS_FLOAT, offset, half) &&
		       note_scalar(survey, half > 8 ? CLASS_LONG_DOUBLE : CLASS_FLOAT, offset + half, half);
	case PASS_BY_REFERENCE:
		survey->shape.form = SHAPE_BY_REFERENCE;
		return true;
	default:
		break;
	}
	switch (type->kind) {
	case TYPE_STRUCT:
		return visit_members(survey, type, offset);
	case TYPE_ARRAY:
		return visit_elements(survey, type, offset);
	case TYPE_OPAQUE:
	case TYPE_VOID:
	case TYPE_FUNCTION:
		return false;
	default:
		return note_scalar(survey, type->kind == TYPE_FLOAT ? CLASS_FLOAT : CLASS_INTEGER, offset, type->size);
	}
}

static struct value_shape shape_of(const struct type *type)
{
	struct survey survey = {{SHAPE_SCALAR, type_complete(type)->size, 1}, {.on_heap = true}};
	struct value_shape *shape = &survey.shape;
	uint64_t count;
	bool is_known;

	if (type->passing == PASS_AS_COMPLEX)
		shape->form = SHAPE_COMPLEX;
	else if (type->kind == TYPE_STRUCT)
		shape->form = SHAPE_AGGREGATE;
	is_known = visit(&survey, type, 0);
	for (size_t i = 0; i < VEC_COUNT(&survey.pending, struct nested); i++) {
		struct nested next = *VEC_AT(&survey.pending, struct nested, i);

		is_known &= visit(&survey, type_complete(next.type), next.offset);
		if (survey.pending.size > VISITS_MAX * sizeof next) {
			is_known = false;
			break;
		}
	}
	vec_free(&survey.pending);
	if (shape->form == SHAPE_BY_REFERENCE)
		return (struct value_shape){SHAPE_BY_REFERENCE};
	if (!is_known)
		return (struct value_shape){SHAPE_UNKNOWN};
	if (shape->is_packed || shape->size % shape->alignment)
		shape->alignment = MAX(type->alignment, 1);

	count = shape->element_size ? shape->size / shape->element_size : 0;
	if (!survey.is_mixed && count < 64 && count * shape->element_size == shape->size &&
	    survey.filled == (UINT64_C(1) << count) - 1)
		shape->element_count = count;
	else
		shape->element_size = 0;
	return *shape;
}

static void add_part(struct location *location, const struct value_part *part, enum moment moment)
{
	struct piece piece = {part->size, part->home == HOME_STACK, node_null()};

	if (part->home == HOME_REGISTER) {
		location_add_register(location, part->at, part->size, moment);
		return;
	}
	if (part->home == HOME_ARGUMENT)
		piece.node = node_leaf(OP_ARGUMENT, part->at, 0, moment);
	else if (part->home == HOME_STACK)
		piece.node = node_offset(node_leaf(OP_STACK_ARGUMENTS, 0, 0, moment), part->at);
	else if (part->home == HOME_RESULT)
		piece.node = node_leaf(OP_RESULT, 0, 0, moment);
	location_add(location, piece);
}

static struct location location_of(const struct placement *placement, enum moment moment)
{
	struct location location = {0};
	const struct node *address;

	for (const struct value_part *part = placement->parts; part < placement->parts + placement->count; part++)
		add_part(&location, part, part->is_from_entry ? MOMENT_ENTRY : moment);
	if (!placement->is_indirect || !location.count)
		return location;
	address = location.pieces[0].node;
	if (location.pieces[0].in_memory)
		address = node_load(address, sizeof(uint64_t), moment);

	/* What is there must still be read at the return. An addition would be folded into the load. */
	if (address->moment < moment)
		address = node_make((struct node){OP_OR, .moment = moment, .a = address, .b = node_constant(0)});
	return location_in_memory(address);
}

void place_call(struct variable *parameters, size_t count, struct variable *result)
{
	struct call_state call = {0};

	if (result) {
		struct value_shape shape = shape_of(result->type);
		struct placement placement = {0};

		if (result->type->kind != TYPE_VOID)
			arch_place_result(&call, &shape, &placement);
		result->location = location_of(&placement, MOMENT_RETURN);
	}
	for (struct variable *parameter = parameters; parameter < parameters + count; parameter++) {
		struct value_shape shape = shape_of(parameter->type);
		struct placement placement = {0};

		if (!call.is_lost)
			arch_place_parameter(&call, &shape, &placement);
		parameter->location = location_of(&placement, MOMENT_ENTRY);
	}
}
