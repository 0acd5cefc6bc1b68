#include "compile/other_targets.h"

#include <stdlib.h>

#include "compile/names.h"
#include "compile/under_terms.h"
#include "language/operators.h"
#include "query/complaint.h"

static void hold_term(struct compilation *compilation, struct under_term *term, size_t column)
{
	struct reader *reader = &compilation->reader;
	struct objection *before = reader->objections;
	char *name = strndup(term->text, strcspn(term->text, "-.[ \t\r\n"));
	bool is_own = name && name_origin(reader->site, name) == NAME_OF_CALL;
	bool is_needed = term->is_assumed && !term->is_known_elsewhere;
	struct value value;

	free(name);
	if (!is_own && is_needed) {
		reader->scanner = (struct scanner){term->text, term->text};
		object_at(reader, term->text, "%.100s is unknown, here and at the target", term->text);
	}
	if (!is_own || !read_whole(compilation, term->text, &value))
		return;
	if (term->untyped_uses && value.type->kind == TYPE_FLOAT) {
		object_at(reader, term->text,
			  "%.100s is a floating-point number in a library that was loaded later, so it can only be a "
			  "key or be shown",
			  term->text);
		return;
	}
	if (reader->objections == before && value_moment(&value, MOMENT_ENTRY) == MOMENT_ENTRY) {
		value = under_term_to_hold(term, value);
		/* The site that uses a function pointer names it. */
		if (value.type->target && value.type->target->kind == TYPE_FUNCTION)
			value = value_computed(type_named("ptr"), value_read(&value, MOMENT_ENTRY));
		put_single(&compilation->emitter, column, value, MOMENT_ENTRY);
	} else if (reader->objections != before && reader->explains && !term->why) {
		term->why = strdup(reader->objections->why);
	}
	/* The term may be meant for the other target, whose sites object if it is not. */
	if (!is_needed)
		reader->objections = before;
}

bool add_under_terms(struct compilation *compilation)
{
	under_terms.has_site |= !compilation->reader.site->is_trial;
	VEC_EACH(&under_terms.list, struct under_term, term)
		if (term->text)
			hold_term(compilation, term, term - VEC_AT(&under_terms.list, struct under_term, 0));
	return true;
}

enum match_kind { MATCH_UNKNOWN, MATCH_INTEGER, MATCH_FLOAT, MATCH_TEXT };

/* An untyped int must equal a typed one, and any other register's bits stay as they are. */
static struct value comparable(struct reader *reader, const char *at, struct value value, bool is_end)
{
	static const char *const kind_names[] = {NULL, "an integer", "a floating-point number", "a string"};
	static enum match_kind kinds[2];
	enum match_kind kind = value.type->kind == TYPE_FLOAT ? MATCH_FLOAT : MATCH_INTEGER;
	enum moment moment = value_moment(&value, MOMENT_ENTRY);
	const struct node *bits;
	struct text text;

	if (value.type == &missing_type)
		return value;
	if (value_text(&value, moment, &text))
		kind = MATCH_TEXT;
	if (kinds[!is_end] && kinds[!is_end] != kind)
		return object_at(reader, at, "this is %s, and can never equal %s on the other side of --match",
				 kind_names[kind], kind_names[kinds[!is_end]]);
	if (!reader->site->is_trial)
		kinds[is_end] = kind;
	if (kind != MATCH_INTEGER)
		return value;
	bits = value_read(&value, moment);
	if (value.type->kind == TYPE_UNTYPED)
		bits = node_select(node_binary(OP_LESS, node_offset(bits, -(int64_t)UNTYPED_NEGATIVE_FIRST),
					       node_constant((UINT64_C(1) << 32) - UNTYPED_NEGATIVE_FIRST), 0),
				   node_extend(bits, 32, true), bits);
	return value_computed(type_named("s64"), bits);
}

/* The other side is read for its grammar alone. */
static bool read_side(struct reader *reader, bool is_own, struct value *value, const char **at)
{
	struct reader other = {reader->scanner};
	struct value unused;
	bool good;

	if (is_own)
		*at = reader->scanner.at;
	good = read_expression(is_own ? reader : &other, is_own ? value : &unused);
	if (!is_own)
		reader->scanner = other.scanner;
	return good && (!(is_own ? value : &unused)->literal ||
			scan_fail(&reader->scanner, "a string in quotes can only be compared"));
}

bool add_match(struct compilation *compilation, bool is_end)
{
	const char *text = compilation->options->match, *at = text;
	struct reader *reader = &compilation->reader;
	struct emitter *emitter = &compilation->emitter;
	struct value value = value_missing();
	struct text string;

	reader->scanner = (struct scanner){text, text};
	if (text &&
	    !(read_side(reader, !is_end, &value, &at) &&
	      (scan(&reader->scanner, "=") || scan_fail(&reader->scanner, "expected =, as in --match START=END")) &&
	      read_side(reader, is_end, &value, &at) &&
	      (scan_end(&reader->scanner) || scan_fail(&reader->scanner, "expected an operator or the end"))))
		return false;
	if (text) {
		value = comparable(reader, at, check_single(reader, at, value), is_end);
		emitter->head.has_match = true;
		emitter->head.needs_return =
			value_text(&value, value_moment(&value, MOMENT_ENTRY), &string)
				? value.is_after || string.address->moment == MOMENT_RETURN ||
					  string.limit->moment == MOMENT_RETURN
				: value_read(&value, value_moment(&value, MOMENT_ENTRY))->moment == MOMENT_RETURN;
		put_single(emitter, 0, value, MOMENT_RETURN);
	}
	emit_pair_end(emitter);
	return true;
}

static bool ends_in_floats(const struct question *start)
{
	for (const struct step *step = steps_of(start) + start->pair_end_at; step->operation != OP_PASS; step++)
		if (operation_needs_full_path(step->operation))
			return true;
	return start->sum.kind == NUMBER_FLOAT;
}

bool settle_pair_path(struct question *question)
{
	static bool has_start, needs_full_path, has_light_end;

	if (question->role == QUESTION_ENDS_PAIR) {
		question->needs_full_path |= needs_full_path || !has_start;
		has_light_end |= !question->needs_full_path;
		return true;
	}
	has_start = true;
	needs_full_path |= ends_in_floats(question);
	return !has_light_end || !ends_in_floats(question) ||
	       complain("it needs floating point at the end of a pair, where the earlier starts did not");
}
