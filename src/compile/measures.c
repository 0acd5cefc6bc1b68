#include "compile/measures.h"

#include <probe.h>

#include "compile/under_terms.h"
#include "language/operators.h"
#include "query/complaint.h"

/* `latency` waits for the end of each call anyway, and still counts the inlined copies, which have none. */
static void note_moment(struct compilation *compilation, enum moment moment)
{
	struct question *head = &compilation->emitter.head;

	if (moment == MOMENT_RETURN && !compilation->options->subcommand->needs_returns)
		head->needs_return = head->decides_at_return = true;
}

static struct plain_argument as_plain_argument(struct value value)
{
	struct plain_argument plain = {.bits = 64};
	const struct node *node;
	struct text text;

	plain.is_text = value_text(&value, MOMENT_ENTRY, &text);
	node = plain.is_text ? text.address : value_read(&value, MOMENT_ENTRY);
	if (value.is_after || value_name_function(&value, MOMENT_ENTRY) ||
	    (plain.is_text && !(text.ends_at_nul && node_is_constant(text.limit) && text.limit->value == UINT64_MAX)))
		return (struct plain_argument){0};
	if (node->operation == OP_EXTEND && !plain.is_text) {
		plain.bits = node->size;
		plain.is_signed = node->flags & A_IS_SIGNED;
		node = node->a;
	}
	plain.index = node->value;
	return node->operation == OP_ARGUMENT && node->value < PROBE_REGISTER_ARGS ? plain : (struct plain_argument){0};
}

static bool add_key(struct compilation *compilation, const char *name, const char *at, struct value value)
{
	struct question *head = &compilation->emitter.head;
	const char *text = compilation->reader.scanner.text;
	enum moment moment;

	if (head->key_count == KEYS_MAX)
		return complain_at(text, at - text, "--by takes at most 12 expressions");
	value = check_single(&compilation->reader, at, value);
	compilation->list.columns[compilation->list.count++] = (struct column){name, under_term_shown_type(&value)};
	if (!head->key_count)
		head->only_key = as_plain_argument(value);
	moment = put_single(&compilation->emitter, head->key_count, value, MOMENT_ENTRY);
	head->late_keys |= (moment == MOMENT_RETURN) << head->key_count++;
	note_moment(compilation, moment);
	return true;
}

static bool keep_number(struct compilation *compilation, const char *text, bool takes_floats, struct kept_number *kept)
{
	struct reader *reader = &compilation->reader;
	const struct node *number;
	struct value value;
	struct text unused;

	if (!text)
		return true;
	if (!read_whole(compilation, text, &value))
		return false;
	if (value.literal)
		return complain_at(text, 0, "a string in quotes can only be compared");
	if (value_text(&value, MOMENT_ENTRY, &unused) || !value_is_scalar(&value))
		value = value.type == &missing_type
				? value
				: object_at(reader, text, "this needs a number, not %.200s", value.type->name);
	else if (value.type->kind == TYPE_FLOAT && !takes_floats)
		value = object_at(reader, text, "this needs an integer; scale it and cast it, as in (s64)(x * 1000)");
	if (value.type->kind == TYPE_FLOAT)
		kept->kind = NUMBER_FLOAT;
	else
		kept->kind =
			value.type->is_signed || value.type->kind == TYPE_UNTYPED ? NUMBER_SIGNED : NUMBER_UNSIGNED;
	number = (kept->kind == NUMBER_FLOAT ? value_read : integer_of)(&value, value_moment(&value, MOMENT_ENTRY));
	compilation->emitter.head.needs_full_path |= kept->kind == NUMBER_FLOAT;
	kept->slot = emit_keep(&compilation->emitter, number);
	note_moment(compilation, number->moment);
	return true;
}

bool add_measures(struct compilation *compilation)
{
	const struct options *options = compilation->options;
	struct question *head = &compilation->emitter.head;

	head->times_groups = options->mode == MODE_LATENCY && options->by.size;
	VEC_EACH(&options->by, const char *, text)
		if (!read_list(compilation, *text, add_key))
			return false;
	return keep_number(compilation, options->sum, options_group_calls(options), &head->sum) &&
	       keep_number(compilation, options->hist, false, &head->hist);
}
