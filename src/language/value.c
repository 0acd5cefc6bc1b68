#include "language/value.h"

#include "base/util.h"

#define BASES_DEEP_MAX 16
#define VIRTUAL_BASES_MAX 32
#define WORD_BITS 64

const struct type missing_type = {"a missing value", TYPE_OPAQUE};

struct value value_missing(void)
{
	return (struct value){&missing_type};
}

struct value value_computed(const struct type *type, const struct node *bits)
{
	return (struct value){type->variants ? &type->variants->plain : type,
			      location_of_value(bits, sizeof(uint64_t))};
}

/* Turns *offset, in bytes, into one within the piece. */
static const struct piece *piece_at(const struct location *location, uint64_t *offset)
{
	for (const struct piece *piece = location->pieces; piece < location->pieces + location->count; piece++) {
		if (*offset < piece->size)
			return piece;
		*offset -= piece->size;
	}
	return NULL;
}

static const struct node *shifted(enum operation shift, const struct node *node, uint64_t bits)
{
	return bits ? node_binary(shift, node, node_constant(bits), 0) : node;
}

/* The bits above `size` bytes, which is at most 8, may be anything. */
static const struct node *read_bytes(const struct value *value, uint64_t offset, size_t size, enum moment moment)
{
	const struct node *whole = NULL;

	for (size_t done = 0, part; done < size; done += part) {
		uint64_t within = offset + done;
		const struct piece *piece = piece_at(&value->location, &within);
		const struct node *bits;

		if (!piece)
			return node_null();
		part = MIN(size - done, piece->size - within);
		if (piece->in_memory) {
			part = (size_t)1 << (WORD_BITS - 1 - __builtin_clzll(part));
			bits = node_load(node_offset(piece->node, (int64_t)within), part,
					 value->is_callers ? MOMENT_ENTRY : value_moment(value, moment));
		} else {
			bits = within < sizeof(uint64_t) ? shifted(OP_SHIFT_RIGHT, piece->node, 8 * within)
							 : node_null();
			bits = done + part < size ? node_extend(bits, 8 * part, false) : bits;
		}
		whole = whole ? node_binary(OP_OR, whole, shifted(OP_SHIFT_LEFT, bits, 8 * done), 0) : bits;
	}
	return whole ? whole : node_null();
}

static const struct node *read_bits(const struct value *value, enum moment moment)
{
	uint64_t first = value->bit_offset / 8, skipped = value->bit_offset % 8;
	uint64_t bits = value->bit_size ? value->bit_size : 8 * value->type->size, bytes = (skipped + bits + 7) / 8;
	const struct node *low;

	if (!bits || bits > WORD_BITS)
		return node_null();
	low = shifted(OP_SHIFT_RIGHT, read_bytes(value, first, MIN(bytes, 8), moment), skipped);
	if (bytes > 8)
		low = node_binary(OP_OR, low,
				  shifted(OP_SHIFT_LEFT, read_bytes(value, first + 8, 1, moment), WORD_BITS - skipped),
				  0);
	return node_extend(low, bits, value->type->is_signed && value->type->kind != TYPE_FLOAT);
}

static const struct node *address_of(const struct value *value)
{
	uint64_t offset = value->bit_offset / 8;
	const struct piece *piece = piece_at(&value->location, &offset);

	return piece && piece->in_memory ? node_offset(piece->node, (int64_t)offset) : node_null();
}

static const struct node *word_at(const struct value *value, uint64_t offset, enum moment moment)
{
	return read_bytes(value, value->bit_offset / 8 + offset, sizeof(uint64_t), moment);
}

static struct value part_of(const struct value *whole, const struct member *member)
{
	return (struct value){
		type_complete(member->type), whole->location, whole->bit_offset + member->bit_offset, member->bit_size,
		whole->is_callers,	     whole->is_after};
}

static const struct node *read_variant(const struct value *value, enum moment moment)
{
	const struct variants *variants = value->type->variants;
	const struct node *tag, *is_tag;
	struct value part;

	if (!variants->tag.type)
		return node_constant(variants->untagged->value);
	part = part_of(value, &variants->tag);
	tag = read_bits(&part, moment);
	if (!variants->untagged)
		return tag;
	is_tag = node_binary(OP_LESS, node_binary(OP_SUBTRACT, tag, node_constant(variants->lowest), 0),
			     node_constant(variants->untagged->value - variants->lowest), 0);
	return node_select(is_tag, tag, node_constant(variants->untagged->value));
}

const struct node *value_read(const struct value *value, enum moment moment)
{
	const struct type *type = value->type;

	if (type->kind == TYPE_ARRAY || type->kind == TYPE_FUNCTION)
		return address_of(value);
	if (type->variants)
		return read_variant(value, moment);
	if (type->kind == TYPE_FLOAT && type->size == sizeof(float))
		return node_unary(OP_WIDEN_FLOAT, read_bits(value, moment));
	return type == &missing_type ? node_null() : read_bits(value, moment);
}

static struct value pointed_at(const struct value *pointer, const struct type *target, const struct node *offset,
			       enum moment moment)
{
	uint64_t within = pointer->bit_offset / 8;
	const struct piece *piece = piece_at(&pointer->location, &within);
	const struct node *address = value_read(pointer, moment);

	if (piece && piece->pointee && node_is_constant(offset))
		return (struct value){target, *piece->pointee, 8 * offset->value, .is_callers = true};
	address = node_is_constant(offset) ? node_offset(address, (int64_t)offset->value)
					   : node_binary(OP_ADD, address, offset, 0);
	return (struct value){target, location_in_memory(address), .is_after = pointer->is_after};
}

static struct value seen_through(struct value value, enum moment moment)
{
	for (int depth = 0; depth < BASES_DEEP_MAX; depth++) {
		if (value.type->kind == TYPE_REFERENCE)
			value = pointed_at(&value, type_complete(value.type->target), node_constant(0), moment);
		else if (value.type->stands_for)
			value = part_of(&value, value.type->stands_for);
		else
			break;
	}
	return value;
}

struct value value_of_variable(const struct variable *variable, enum moment moment)
{
	return seen_through(
		(struct value){type_complete(variable->type), variable->location, .is_callers = !variable->is_global},
		moment);
}

struct value value_as_struct(const struct value *value, const struct type *type, enum moment moment)
{
	struct value whole = *value;

	whole.type = type;
	return seen_through(whole, moment);
}

static struct value virtual_base(const struct value *whole, const struct member *base, enum moment moment)
{
	enum moment when = whole->is_callers ? MOMENT_ENTRY : value_moment(whole, moment);
	const struct node *slot = node_offset(word_at(whole, 0, moment), -(int64_t)base->virtual_offset);
	const struct node *address = node_binary(OP_ADD, address_of(whole), node_load(slot, sizeof(uint64_t), when), 0);

	return (struct value){type_complete(base->type), location_in_memory(address), .is_callers = whole->is_callers,
			      .is_after = whole->is_after};
}

struct value value_member(const struct value *whole, const struct member *member, enum moment moment)
{
	return seen_through(member->virtual_offset ? virtual_base(whole, member, moment) : part_of(whole, member),
			    moment);
}

static struct value only_if(const struct node *condition, struct value value)
{
	for (struct piece *piece = value.location.pieces; piece < value.location.pieces + value.location.count;
	     piece++) {
		if (piece->node != node_null())
			piece->node = node_select(condition, piece->node, node_null());
		piece->pointee = NULL;
	}
	return value;
}

const struct node *value_count(const struct value *value, enum moment moment)
{
	const struct type *type = value->type;
	uint64_t stride;

	if (type->list_form == LIST_COUNTED)
		return word_at(value, type->length_offset, moment);
	if ((type->list_form != LIST_ENDED && type->kind != TYPE_ARRAY) || !type->size ||
	    !(stride = type_complete(type->target)->size))
		return NULL;
	if (type->kind == TYPE_ARRAY)
		return node_constant(type->size / stride);
	return node_binary(OP_DIVIDE,
			   node_binary(OP_SUBTRACT, word_at(value, type->length_offset, moment),
				       word_at(value, type->data_offset, moment), 0),
			   node_constant(stride), 0);
}

static struct value list_element(const struct value *list, const struct type *target, const struct node *index,
				 const struct node *offset, enum moment moment)
{
	const struct node *address = node_binary(OP_ADD, word_at(list, list->type->data_offset, moment), offset, 0);

	return only_if(node_binary(OP_LESS, index, value_count(list, moment) ?: node_null(), 0),
		       (struct value){target, location_in_memory(address), .is_after = list->is_after});
}

struct value value_element(const struct value *base, const struct node *index, enum moment moment)
{
	const struct type *target = base->type->target ? type_complete(base->type->target) : &untyped_type;
	const struct node *offset;

	if (target->kind == TYPE_VOID)
		target = &untyped_type;
	offset = target->size == 1 ? index : node_binary(OP_MULTIPLY, index, node_constant(target->size), 0);
	if (base->type->list_form)
		return seen_through(list_element(base, target, index, offset, moment), moment);
	if (base->type->kind == TYPE_ARRAY && node_is_constant(offset) && offset->value < base->type->size)
		return value_member(base, &(struct member){.type = target, .bit_offset = 8 * offset->value}, moment);
	return seen_through(pointed_at(base, target, offset, moment), moment);
}

struct walk {
	enum moment moment;
	member_visitor *visit;
	void *context;
	size_t base_count;
	const struct member *virtual_bases[VIRTUAL_BASES_MAX]; /* the members of those that have been visited */
};

/* An object has one copy of a virtual base, however many of its bases lead there. */
static bool is_visited(struct walk *walk, const struct member *member)
{
	if (!member->virtual_offset)
		return false;
	for (size_t i = 0; i < walk->base_count; i++)
		if (walk->virtual_bases[i] == type_complete(member->type)->members)
			return true;
	if (walk->base_count < VIRTUAL_BASES_MAX)
		walk->virtual_bases[walk->base_count++] = type_complete(member->type)->members;
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by BASES_DEEP_MAX */
static bool each_member(const struct value *whole, struct walk *walk, int depth)
{
	const struct type *type = whole->type;
	const struct node *held = type->variants ? read_variant(whole, walk->moment) : NULL;

	for (size_t i = 0; (type->kind == TYPE_STRUCT || held) && depth < BASES_DEEP_MAX && i < type->count; i++) {
		struct value member = value_member(whole, &type->members[i], walk->moment);
		const char *name = type->members[i].name;

		if (held)
			member = only_if(node_binary(OP_EQUAL, held, node_constant(type->enumerators[i].value), 0),
					 member);
		if (!is_visited(walk, &type->members[i]) &&
		    !(name ? walk->visit(name, &member, walk->context) : each_member(&member, walk, depth + 1)))
			return false;
	}
	return true;
}

bool value_each_member(const struct value *whole, enum moment moment, member_visitor *visit, void *context)
{
	return each_member(whole, &(struct walk){moment, visit, context}, 0);
}

struct search {
	const char *name;
	struct value *found;
	bool has_found;
};

/* A class's own members follow its bases', and hide them. */
static bool keep_if_named(const char *name, const struct value *member, void *context)
{
	struct search *search = context;

	if (strcmp(name, search->name) == 0) {
		*search->found = *member;
		search->has_found = true;
	}
	return true;
}

bool value_find_member(const struct value *whole, const char *name, enum moment moment, struct value *found)
{
	struct search search = {name, found};
	const struct node *count;
	struct text text;

	value_each_member(whole, moment, keep_if_named, &search);
	if (search.has_found || (strcmp(name, "size") != 0 && strcmp(name, "len") != 0) ||
	    whole->type->kind != TYPE_STRUCT)
		return search.has_found;
	count = value_text(whole, moment, &text) ? text.limit : value_count(whole, moment);
	if (count)
		*found = value_computed(type_named("u64"), count);
	return count;
}

bool value_name_function(struct value *value, enum moment moment)
{
	const struct type *target = value->type->kind == TYPE_POINTER ? value->type->target : value->type;

	if (!target || target->kind != TYPE_FUNCTION)
		return false;
	*value = value_computed(type_named("str"), node_unary(OP_FUNCTION_NAME, value_read(value, moment)));
	return true;
}

bool value_is_scalar(const struct value *value)
{
	enum type_kind kind = value->type->kind;

	return !value->literal && kind != TYPE_OPAQUE && kind != TYPE_VOID && kind != TYPE_STRUCT;
}

bool value_is_dropped(const struct value *value)
{
	for (size_t i = 0; i < value->location.count; i++)
		if (value->location.pieces[i].node != node_null() || value->location.pieces[i].pointee)
			return false;
	return true;
}

/* The first byte's low bit says that the string is a long one. A short one's length is in the rest of that byte. */
static struct text libcxx_text(const struct value *value, enum moment moment)
{
	const struct node *first = node_extend(word_at(value, 0, moment), 8, false);
	const struct node *is_long = node_binary(OP_AND, first, node_constant(1), 0);

	return (struct text){node_select(is_long, word_at(value, 16, moment), node_offset(address_of(value), 1)),
			     node_select(is_long, word_at(value, 8, moment), shifted(OP_SHIFT_RIGHT, first, 1))};
}

/* The header has the length, the capacity and a count of owners. */
static struct text shared_text(const struct value *value, enum moment moment)
{
	const struct node *data = word_at(value, 0, moment);

	return (struct text){data, node_load(node_offset(data, -3 * (int64_t)sizeof(uint64_t)), 8, moment)};
}

static struct text interface_text(const struct value *value, enum moment moment)
{
	struct node address = {OP_GO_TEXT, value->type->text_form == TEXT_GO_INTERFACE ? GO_TEXT_HAS_METHODS : 0,
			       .a = word_at(value, 0, moment), .b = word_at(value, sizeof(uint64_t), moment)};
	struct node length = address;

	length.size |= GO_TEXT_LENGTH;
	return (struct text){node_make(address), node_make(length)};
}

bool value_text(const struct value *value, enum moment moment, struct text *text)
{
	const struct type *type = value->type;
	bool is_bounded = type->kind == TYPE_ARRAY && type->size;

	if (value->length)
		*text = (struct text){value_read(value, moment), value->length};
	else if (type->text_form == TEXT_TERMINATED)
		*text = (struct text){value_read(value, moment), node_constant(is_bounded ? type->size : UINT64_MAX),
				      true};
	else if (type->text_form == TEXT_COUNTED)
		*text = (struct text){word_at(value, type->data_offset, moment),
				      word_at(value, type->length_offset, moment)};
	else if (type->text_form == TEXT_LIBCXX)
		*text = libcxx_text(value, moment);
	else if (type->text_form == TEXT_SHARED)
		*text = shared_text(value, moment);
	else if (type->text_form != TEXT_NONE)
		*text = interface_text(value, moment);
	return value->length || type->text_form != TEXT_NONE;
}
