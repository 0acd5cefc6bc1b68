#include "compile/columns.h"

#include "base/util.h"
#include "compile/under_terms.h"

#define MEMBERS_SHOWN 16
#define VARIANT_FIELDS_SHOWN 48 /* of all of an enum's variants together */

static void put_number(struct column_list *list, size_t index, const struct node *number)
{
	emit_put(list->emitter, node_make((struct node){OP_PUT_NUMBER, .value = index, .a = number}),
		 list->columns[index].shows_bad_pointer);
}

static const struct node *text_node(size_t index, const struct text *text, enum moment moment)
{
	return node_make((struct node){OP_PUT_TEXT, .flags = text->ends_at_nul ? ENDS_AT_NUL : 0, .moment = moment,
				       .value = index, .a = text->address, .b = text->limit});
}

static void put_text(struct column_list *list, size_t index, const struct text *text, enum moment moment)
{
	emit_put(list->emitter, text_node(index, text, moment), list->columns[index].shows_bad_pointer);
}

enum moment put_single(struct emitter *emitter, size_t column, struct value value, enum moment moment)
{
	enum moment read_at = value_moment(&value, MOMENT_ENTRY);
	const struct node *put;
	struct text text;

	moment = MAX(moment, read_at);
	if (value_text(&value, read_at, &text)) {
		put = text_node(column, &text, moment);
		emit_put(emitter, put, false);
		return put->moment;
	}
	put = node_make(
		(struct node){OP_PUT_NUMBER, .moment = moment, .value = column, .a = value_read(&value, read_at)});
	if (under_term_may_be_text(&value, &text) ||
	    (put != node_null() && value_name_function(&value, read_at) && value_text(&value, read_at, &text)))
		emit_put_either(emitter, text_node(column, &text, put->moment), put);
	else
		emit_put(emitter, put, false);
	return put->moment;
}

static bool stop_at_member(const char *name, const struct value *member, void *unused)
{
	(void)name;
	(void)member;
	(void)unused;
	return false;
}

/* C++ gives a byte to a class with no members, and passes it nowhere. */
static bool is_missing(const struct value *value)
{
	const struct type *type = value->type;
	bool is_empty = type->kind == TYPE_STRUCT && type->size == 1 &&
			value_each_member(value, MOMENT_ENTRY, stop_at_member, NULL);

	return !is_empty && value_is_dropped(value);
}

/* A struct's own column holds a number only to show that it could be read. */
static const struct node *presence_of(const struct value *value)
{
	struct value first_byte = *value;

	first_byte.type = type_named("u8");
	if (value->location.count == 1 && value->location.pieces[0].in_memory && value->type->size)
		return value_read(&first_byte, MOMENT_ENTRY);
	return is_missing(value) ? node_null() : node_constant(0);
}

/* Returns NULL if the list is full. A function's address goes in first, and its name takes that place if there is one.
 */
static struct column *add_flat(struct column_list *list, struct column column, struct value value)
{
	size_t index = list->count;
	enum moment moment = value_moment(&value, MOMENT_ENTRY);
	struct text text;

	if (index == COLUMNS_MAX) {
		list->emitter->failure = "at most 512 values and fields can be shown for a call";
		return NULL;
	}
	column.type = under_term_shown_type(&value);
	column.is_dropped = value.type->kind != TYPE_VOID && value.type->size && is_missing(&value);
	list->columns[list->count++] = column;
	if (value_text(&value, moment, &text)) {
		put_text(list, index, &text, moment);
	} else if (value_is_scalar(&value)) {
		put_number(list, index, value_read(&value, moment));
		if (under_term_may_be_text(&value, &text) ||
		    (value_name_function(&value, moment) && value_text(&value, moment, &text)))
			put_text(list, index, &text, moment);
	} else if (value.type->list_form) {
		put_number(list, index, value_count(&value, moment) ?: node_null());
	} else if (value.type->kind == TYPE_STRUCT) {
		put_number(list, index, presence_of(&value));
	}
	return &list->columns[index];
}

struct filling {
	struct column_list *list;
	struct column *whole;
	uint16_t variant;
};

static bool add_member(const char *name, const struct value *member, void *context)
{
	const struct filling *filling = context;

	if (starts_with(name, "_vptr"))
		return true;
	filling->whole->has_more_members = !filling->variant && filling->whole->member_count == MEMBERS_SHOWN;
	if (filling->whole->has_more_members ||
	    !add_flat(filling->list, (struct column){name, .variant = filling->variant}, *member))
		return false;
	filling->whole->member_count++;
	return true;
}

static bool add_variant(const char *name, const struct value *fields, void *context)
{
	struct filling *filling = context;

	(void)name;
	if (!++filling->variant)
		return false;
	return filling->whole->member_count + fields->type->count > VARIANT_FIELDS_SHOWN ||
	       value_each_member(fields, MOMENT_ENTRY, add_member, filling);
}

static void add_elements(struct filling *filling, const struct value *whole, const struct node *count)
{
	for (uint64_t i = 0; !node_is_constant(count) || i < count->value; i++) {
		struct value element = value_element(whole, node_constant(i), MOMENT_ENTRY);

		if (!add_member("", &element, filling))
			return;
	}
}

static void add_parts(struct filling *filling, const struct value *value)
{
	static const struct member halves[] = {{"", &untyped_type}, {"", &untyped_type, 64}};
	const struct node *count = value_count(value, MOMENT_ENTRY);

	if (value->type->text_form != TEXT_NONE)
		return;
	if (count)
		add_elements(filling, value, count);
	else
		value_each_member(value, MOMENT_ENTRY, value->type->variants ? add_variant : add_member, filling);
	for (size_t i = 0; column_is_wide(filling->whole) && i < COUNT_OF(halves); i++) {
		struct value half = value_member(value, &halves[i], MOMENT_ENTRY);

		add_member("", &half, filling);
	}
}

void columns_add(struct column_list *list, struct column column, struct value value)
{
	struct filling filling = {list, add_flat(list, column, value)};
	const struct type *target = value.type->kind == TYPE_POINTER ? value.type->target : NULL;
	struct column *pointer = filling.whole;

	if (!filling.whole || value.length)
		return;
	if (!list->follows_pointers || !target || (target->kind != TYPE_STRUCT && !target->variants)) {
		add_parts(&filling, &value);
		return;
	}
	value = value_element(&value, node_constant(0), MOMENT_ENTRY);
	filling.whole = add_flat(list, (struct column){""}, value);
	if (filling.whole) {
		add_parts(&filling, &value);
		pointer->member_count = 1 + filling.whole->member_count;
	}
}
