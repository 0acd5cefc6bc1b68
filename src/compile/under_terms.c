#include "compile/under_terms.h"

#include <stdlib.h>

#include "base/util.h"

struct under_terms under_terms = {.list.on_heap = true};

struct under_term *under_term_for(const char *text, size_t length, bool adds)
{
	struct under_term *added;

	VEC_EACH(&under_terms.list, struct under_term, term)
		if (term->text && strlen(term->text) == length && memcmp(term->text, text, length) == 0)
			return term;
	added = adds ? VEC_PUSH(&under_terms.list, struct under_term) : NULL;
	if (added)
		added->text = strndup(text, length);
	return added;
}

static bool is_held_by_address(const struct type *type)
{
	return type->kind == TYPE_STRUCT || type->kind == TYPE_ARRAY;
}

/* The first site that knows a term fixes its type. */
struct value under_term_to_hold(struct under_term *term, struct value value)
{
	const struct piece *place = value.location.pieces;
	struct text text;
	bool is_text = value_text(&value, MOMENT_ENTRY, &text);

	if (!term->type) {
		term->type = value.type;
		term->is_text = is_text;
		if (term->late_type && !is_text)
			*term->late_type =
				*value_computed(is_held_by_address(value.type) ? type_named("ptr") : value.type,
						node_null())
					 .type;
	}
	if (is_text != term->is_text ||
	    (!is_text && (value.type->kind == TYPE_FLOAT) != (term->type->kind == TYPE_FLOAT)))
		return value_missing();
	if (is_text || !is_held_by_address(value.type))
		return value;
	if (value.location.count != 1 || !place->in_memory)
		return value_missing();
	return value_computed(type_named("ptr"), node_offset(place->node, (int64_t)(value.bit_offset / 8)));
}

static const struct node *part_of(size_t column, enum under_part part)
{
	return node_leaf(OP_UNDER, column, part, MOMENT_ENTRY);
}

struct value under_term_value(const struct under_term *term)
{
	size_t column = term - VEC_AT(&under_terms.list, struct under_term, 0);
	const struct type *type = term->type ? term->type : &untyped_type;
	const struct node *bits = part_of(column, UNDER_BITS);
	struct value value;

	if (term->is_text) {
		value = value_computed(type_named("str"), part_of(column, UNDER_TEXT));
		value.length = part_of(column, UNDER_LENGTH);
		return value;
	}
	if (is_held_by_address(type))
		return (struct value){type, location_in_memory(bits)};
	if (type->kind == TYPE_FLOAT && type->size == sizeof(float))
		bits = node_unary(OP_NARROW_FLOAT, bits);
	return value_computed(type, bits);
}

/* Returns NULL if the value is anything else. */
static const struct node *untyped_term_node(const struct value *value)
{
	const struct node *node = value->location.count == 1 ? value->location.pieces[0].node : NULL;

	if (value->type != &untyped_type || !node || node->operation != OP_UNDER || value->location.pieces[0].in_memory)
		return NULL;
	return node;
}

const struct type *under_term_shown_type(const struct value *value)
{
	const struct node *node = untyped_term_node(value);
	struct under_term *term = node ? VEC_AT(&under_terms.list, struct under_term, node->value) : NULL;

	if (!term || term->type)
		return value->type;
	if (!term->late_type && (term->late_type = malloc(sizeof *term->late_type)))
		*term->late_type = untyped_type;
	if (!term->late_type)
		return value->type;
	term->untyped_uses--;
	return term->late_type;
}

bool under_term_may_be_text(const struct value *value, struct text *text)
{
	const struct node *node = untyped_term_node(value);

	if (node)
		*text = (struct text){part_of(node->value, UNDER_TEXT), part_of(node->value, UNDER_LENGTH)};
	return node;
}
