#include "compile/expression.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "compile/go_values.h"
#include "compile/literal.h"
#include "compile/names.h"
#include "compile/under_terms.h"
#include "language/operators.h"

#define NESTING_MAX 32
#define TERMS_MAX 256
#define SOURCE_NAME_SIZE 256
#define MATCHES OPERATORS
#define MATCHES_NOT (OPERATORS + 1)

/* A token comes before any that is its start. Unlike in C, the operators on bits bind tighter than a comparison. */
static const struct binary {
	const char *token;
	uint8_t infix, level;
} binaries[] = {
	{"||", LOGICAL_OR, 0}, {"&&", LOGICAL_AND, 1}, {"<<", SHIFT_LEFT, 6}, {">>", SHIFT_RIGHT, 6}, {"==", EQUAL, 2},
	{"!=", UNEQUAL, 2},    {"<=", AT_MOST, 2},     {">=", AT_LEAST, 2},   {"!~", MATCHES_NOT, 2}, {"<", LESS, 2},
	{">", MORE, 2},	       {"~", MATCHES, 2},      {"|", BIT_OR, 3},      {"^", BIT_XOR, 4},      {"&", BIT_AND, 5},
	{"+", PLUS, 7},	       {"-", MINUS, 7},	       {"*", TIMES, 8},	      {"/", DIVIDED, 8},      {"%", MODULO, 8},
};

struct value object_at(struct reader *reader, const char *at, const char *format, ...)
{
	struct objection *objection = nodes_allocate(sizeof *objection + (reader->explains ? WHY_SIZE : 0));
	va_list args;

	if (!objection)
		return value_missing();
	*objection = (struct objection){reader->objections, reader->scanner.text, at, (char *)(objection + 1)};
	reader->objections = objection;
	va_start(args, format);
	vsnprintf((char *)(objection + 1), reader->explains ? WHY_SIZE : 0, format, args);
	va_end(args);
	return value_missing();
}

static bool is_missing(const struct value *value)
{
	return value->type == &missing_type && !value->literal;
}

static const char *description_of(const struct value *value)
{
	return value->literal ? "a string in quotes" : value->type->name;
}

/* A value that is not one becomes missing. */
static bool check_scalar(struct reader *reader, const char *at, struct value *value)
{
	if (!value_is_scalar(value) && !is_missing(value))
		*value = object_at(reader, at, "this needs a number, not %.200s", description_of(value));
	return !is_missing(value);
}

struct value check_single(struct reader *reader, const char *at, struct value value)
{
	struct text text;

	if (is_missing(&value) || value_text(&value, reader->moment, &text) ||
	    (value_is_scalar(&value) && value.type->kind != TYPE_ARRAY))
		return value;
	return object_at(reader, at, "this needs a number or a string, not %.200s", description_of(&value));
}

const struct node *read_as_truth(struct reader *reader, const char *at, const struct value *value)
{
	struct value checked = *value;

	check_scalar(reader, at, &checked);
	return truth_of(&checked, reader->moment);
}

static const char *next_token(struct reader *reader)
{
	scan_end(&reader->scanner);
	return reader->scanner.at;
}

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

static bool scan_source_name(struct reader *reader, char name[SOURCE_NAME_SIZE])
{
	const char *start = next_token(reader), *end = start;

	while (is_name_byte(*end) || (starts_with(end, "::") && is_name_byte(end[2])))
		end += *end == ':' ? 2 : 1;
	if (end == start || end - start >= SOURCE_NAME_SIZE)
		return false;
	*(char *)mempcpy(name, start, end - start) = 0;
	reader->scanner.at = end;
	return true;
}

/* Whether the word before the last :: of the name is one of the words of the type's name. */
static bool is_qualified_by(const struct type *type, const char *name, const char *last)
{
	const char *end = last - strlen("::"), *start = end;

	while (start > name && start[-1] != ':')
		start--;
	for (const char *word = type->name; *word; word++)
		if ((word == type->name || !is_name_byte(word[-1])) && strncmp(word, start, end - start) == 0 &&
		    !is_name_byte(word[end - start]))
			return start < end;
	return false;
}

static bool find_enumerator(struct asked_site *site, const struct type *type, const char *name, struct value *found)
{
	const char *last = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;

	for (size_t i = 0; type && type->kind == TYPE_ENUM && i < type->count; i++) {
		if (strcmp(type->enumerators[i].name, last) == 0 &&
		    (last == name ? !is_local_name(site, name) : is_qualified_by(type, name, last))) {
			*found = value_computed(type, node_constant(type->enumerators[i].value));
			return true;
		}
	}
	return false;
}

/* Beside an enum, its values need no qualifier. */
static struct value named_value(struct reader *reader, const char *at, const char *name, const struct type *beside)
{
	char why[WHY_SIZE] = "";
	struct value found;

	if (!reader->site)
		return value_missing();
	if (reader->pair_part == PAIR_REST && (strcmp(name, "retval") == 0 || strcmp(name, "errno") == 0))
		return object_at(reader, at, "with --until, only --match can use %s", name);
	if (reader->pair_part == PAIR_MATCH && (strcmp(name, "duration") == 0 || strcmp(name, "duration_ns") == 0))
		return object_at(reader, at, "--match cannot use the duration");
	if (find_enumerator(reader->site, beside, name, &found) ||
	    find_name(reader->site, name, reader->moment, &found, reader->explains ? why : NULL))
		return found;
	for (size_t i = 0; *why && beside && beside->kind == TYPE_ENUM && i < beside->count; i++) {
		if (!i)
			snprintf(why, sizeof why, "%.100s is unknown; the values of %.200s are ", name, beside->name);
		list_name(why, beside->enumerators[i].name);
	}
	return object_at(reader, at, "%s", why);
}

/* Past the members and constant indexes that follow a name. */
static const char *term_end(struct reader ahead)
{
	char name[SOURCE_NAME_SIZE];
	const char *end = ahead.scanner.at;
	uint64_t index;

	while (scan(&ahead.scanner, "->") || scan(&ahead.scanner, ".")
		       ? scan_source_name(&ahead, name)
		       : scan(&ahead.scanner, "[") && scan_integer(&ahead.scanner, &index) &&
				 scan(&ahead.scanner, "]")) {
		end = ahead.scanner.at;
		end = scan(&ahead.scanner, "()") ? ahead.scanner.at : end;
	}
	return end;
}

/*
 * For a name that has just been read. If the site does not know it and the target of --under may, takes its whole term.
 * Inside after() only the name is taken, so that memory is read at the return. The check of the grammar finds the
 * terms.
 */
static bool take_under_term(struct reader *reader, const char *at, const char *name, const struct type *beside,
			    struct value *value)
{
	const char *end = reader->moment == MOMENT_RETURN ? reader->scanner.at : term_end(*reader);
	struct under_term *term = under_term_for(at, end - at, !reader->site);

	if (!term || !reader->site)
		return false;
	if (find_enumerator(reader->site, beside, name, value) || name_origin(reader->site, name) != NAME_UNKNOWN) {
		term->is_known_elsewhere = true;
		return false;
	}
	if (under_terms.has_site && !term->type && !term->why)
		return false;
	term->is_assumed |= !under_terms.has_site && !reader->site->is_trial;
	term->untyped_uses += !term->type && !term->why;
	*value = term->type || !term->why ? under_term_value(term) : object_at(reader, at, "%s", term->why);
	reader->scanner.at = end;
	return true;
}

const char *false_octal;

static bool scan_constant(struct scanner *scanner, struct value *value)
{
	const char *start = scanner->at + strspn(scanner->at, " \t\n");
	struct scanner whole = *scanner;
	long double number;
	uint64_t integer;
	bool is_time;

	if (!scan_number(scanner, &number))
		return false;
	if (scan_integer(&whole, &integer) && whole.at == scanner->at && !scan_unit(&whole, &(long double){0})) {
		if (!false_octal && *start == '0' && integer > 7 && start + strspn(start, "01234567") == whole.at)
			false_octal = start;
		*value = integer_value(integer);
		return true;
	}
	is_time = scan_unit(scanner, &number);
	*value = is_time && number < INT64_MAX ? integer_value((uint64_t)(number + 0.5L)) : float_value((double)number);
	return true;
}

static bool list_member(const char *name, const struct value *member, void *why)
{
	(void)member;
	list_name(why, name);
	return true;
}

static bool leads_somewhere(const struct value *value)
{
	return !value->literal && (value->type->kind == TYPE_POINTER || value->type->kind == TYPE_ARRAY ||
				   value->type->kind == TYPE_UNTYPED);
}

static struct value element_of(struct reader *reader, const char *at, const struct value *base,
			       const struct node *index)
{
	struct text text;

	if (is_missing(base))
		return *base;
	if (base->type->list_form)
		return value_element(base, index, reader->moment);
	if (base->type->kind == TYPE_STRUCT && value_text(base, reader->moment, &text))
		return (struct value){type_named("u8"),
				      location_in_memory(node_binary(OP_ADD, text.address, index, 0))};
	if (!leads_somewhere(base))
		return object_at(reader, at, "this needs a pointer, not %.200s", description_of(base));
	return value_element(base, index, reader->moment);
}

/* A dot goes through a pointer too, as in Rust, and an arrow does no harm on a struct. */
static struct value member_of(struct reader *reader, const char *at, struct value whole, const char *name)
{
	char why[WHY_SIZE], tuple_field[SOURCE_NAME_SIZE + 2];
	struct value found;

	if (leads_somewhere(&whole) && whole.type->target)
		whole = value_element(&whole, node_constant(0), reader->moment);
	snprintf(tuple_field, sizeof tuple_field, "__%s", name);
	if (is_missing(&whole))
		return whole;
	if (value_find_member(&whole, isdigit((unsigned char)*name) ? tuple_field : name, reader->moment, &found))
		return found;
	if (!whole.type->members)
		return object_at(reader, at, "%.200s has no members that are known", description_of(&whole));
	snprintf(why, sizeof why, "%.200s has no member %.100s; it has ", whole.type->name, name);
	if (reader->explains)
		value_each_member(&whole, reader->moment, list_member, why);
	return object_at(reader, at, "%s", why);
}

/* NOLINTBEGIN(misc-no-recursion): bounded by NESTING_MAX */
static bool read_level(struct reader *reader, unsigned level, const struct type *beside, struct value *value);

static bool read_enclosed(struct reader *reader, const char *closer, struct value *value)
{
	return read_level(reader, 0, NULL, value) &&
	       (scan(&reader->scanner, closer) ||
		scan_fail(&reader->scanner, *closer == ')' ? "expected )" : "expected ]"));
}

static bool read_after(struct reader *reader, struct value *value)
{
	enum moment before = reader->moment;
	bool good;

	reader->moment = MOMENT_RETURN;
	good = read_enclosed(reader, ")", value);
	reader->moment = before;
	value->is_after = true;
	return good;
}

/* In Go, a name that means nothing by itself may be a package's. Then this takes in the variable's name after it. */
static void scan_package_member(struct reader *reader, char name[SOURCE_NAME_SIZE])
{
	char member[SOURCE_NAME_SIZE], whole[SOURCE_NAME_SIZE];
	struct reader ahead = *reader;

	if (!reader->site || !reader->site->convention || !scan(&ahead.scanner, ".") ||
	    !scan_source_name(&ahead, member) || name_origin(reader->site, name) != NAME_UNKNOWN ||
	    snprintf(whole, sizeof whole, "%s.%s", name, member) >= (int)sizeof whole ||
	    name_origin(reader->site, whole) == NAME_UNKNOWN)
		return;
	memcpy(name, whole, sizeof whole);
	reader->scanner.at = ahead.scanner.at;
}

static bool read_primary(struct reader *reader, const struct type *beside, struct value *value)
{
	struct scanner *scanner = &reader->scanner;
	const char *at = next_token(reader);
	char name[SOURCE_NAME_SIZE];

	if (scan(scanner, "("))
		return read_enclosed(reader, ")", value);
	if (*at == '"' || *at == '\'') {
		*value = (struct value){&missing_type, .literal = at};
		return literal_skip(scanner);
	}
	if (scan_constant(scanner, value))
		return true;
	if (isdigit((unsigned char)*at))
		return scan_fail(scanner, "not a number that fits 64 bits");
	if (!scan_source_name(reader, name))
		return scan_fail(scanner, "expected a name or a number");
	if (strcmp(name, "after") == 0 && scan(scanner, "("))
		return read_after(reader, value);
	scan_package_member(reader, name);
	if (!reader->is_under || !take_under_term(reader, at, name, beside, value))
		*value = named_value(reader, at, name, beside);
	return true;
}

static bool read_postfix(struct reader *reader, const struct type *beside, struct value *value)
{
	struct scanner *scanner = &reader->scanner;
	char name[SOURCE_NAME_SIZE];
	struct value index;

	for (bool good = read_primary(reader, beside, value); good;) {
		const char *at = next_token(reader);

		if (++reader->terms > TERMS_MAX)
			return scan_fail(scanner, "an expression may have at most 256 terms");
		if (scan(scanner, "->") || scan(scanner, ".")) {
			at = next_token(reader);
			good = scan_source_name(reader, name) || scan_fail(scanner, "expected a member's name");
			*value = good ? member_of(reader, at, *value, name) : *value;
			if (good && (strcmp(name, "size") == 0 || strcmp(name, "len") == 0))
				scan(scanner, "()");
		} else if (scan(scanner, "[")) {
			good = read_enclosed(reader, "]", &index);
			if (good)
				*value = check_scalar(reader, at, &index)
						 ? element_of(reader, at, value, integer_of(&index, reader->moment))
						 : index;
		} else {
			return true;
		}
	}
	return false;
}

/* A parameter may be named like a type, as free()'s is. (ptr) is then a cast only before what cannot follow a value. */
static const struct type *scan_cast(struct reader *reader)
{
	struct scanner ahead = reader->scanner;
	const struct type *type;
	char name[NAME_SIZE];
	struct value unused;

	if (!scan(&ahead, "(") || !scan_name(&ahead, name) || !scan(&ahead, ")") || scan_end(&ahead))
		return NULL;
	type = type_named(name);
	if (!type || type->kind == TYPE_VOID || !(is_name_byte(*ahead.at) || strchr("(*-", *ahead.at)) ||
	    starts_with(ahead.at, "->") ||
	    (strchr("*-", *ahead.at) && reader->site && find_name(reader->site, name, reader->moment, &unused, NULL)))
		return NULL;
	reader->scanner = ahead;
	return type;
}

static struct value apply_prefix(struct reader *reader, const char *at, const struct type *type, struct value value)
{
	if (*at == '!')
		return value_computed(&bool_type, logical_not(read_as_truth(reader, at, &value)));
	if (*at == '*')
		return element_of(reader, at, &value, node_constant(0));
	if (type && type_at_site(reader->site, type) != type && !is_missing(&value) && !value.literal)
		return value.type->text_form
			       ? value
			       : value_as_struct(&value, type_at_site(reader->site, type), reader->moment);
	if (!check_scalar(reader, at, &value))
		return value;
	return type ? cast(&value, type, reader->moment) : (*at == '-' ? negate : complement)(&value, reader->moment);
}

static bool read_term(struct reader *reader, const struct type *beside, struct value *value)
{
	const char *at = next_token(reader);
	const struct type *type = scan_cast(reader);
	bool good;

	if (++reader->depth > NESTING_MAX)
		return scan_fail(&reader->scanner, "an expression may be nested at most 32 deep");
	if (type || (*at && strchr("!-~*", *at))) {
		reader->scanner.at += !type;
		good = read_term(reader, NULL, value);
		if (good)
			*value = apply_prefix(reader, at, type, *value);
	} else {
		good = read_postfix(reader, beside, value);
	}
	reader->depth--;
	return good;
}

/* A pointer to a function is compared by that function's name, and a char with a string of one. */
static struct value compare_with_literal(struct reader *reader, const char *at, unsigned infix, struct value value,
					 const char *literal)
{
	const struct node *fits = node_null();
	struct value byte = integer_value(literal_byte(literal));
	struct text text;

	value_name_function(&value, reader->moment);
	if (value_text(&value, reader->moment, &text))
		fits = literal_match(literal, infix >= MATCHES, &text, value_moment(&value, reader->moment));
	else if (value.type->kind == TYPE_INTEGER && value.type->size == 1 && literal_byte(literal) >= 0 &&
		 infix < MATCHES)
		fits = node_binary(OP_EQUAL, node_extend(value_read(&value, reader->moment), 8, false),
				   value_read(&byte, reader->moment), 0);
	else if (!is_missing(&value))
		object_at(reader, at, "%.200s cannot be compared with a string; (str) makes one of a pointer",
			  description_of(&value));
	fits = null_as_false(fits);
	return value_computed(&bool_type, infix == UNEQUAL || infix == MATCHES_NOT ? logical_not(fits) : fits);
}

static struct value apply_binary(struct reader *reader, const char *at, unsigned infix, struct value a, struct value b)
{
	bool may_take_literal = infix == EQUAL || infix == UNEQUAL || infix >= MATCHES;

	if (may_take_literal && (a.literal || b.literal))
		return compare_with_literal(reader, at, infix, b.literal ? a : b, b.literal ? b.literal : a.literal);
	check_scalar(reader, at, &a);
	check_scalar(reader, at, &b);
	return apply_operator(infix, &a, &b, reader->moment);
}

static bool read_level(struct reader *reader, unsigned level, const struct type *beside, struct value *value)
{
	if (!read_term(reader, beside, value))
		return false;
	for (;;) {
		const char *at = next_token(reader);
		const struct binary *binary = binaries;
		struct value right = value_missing();

		while (binary < binaries + COUNT_OF(binaries) && !starts_with(at, binary->token))
			binary++;
		if (binary == binaries + COUNT_OF(binaries) || binary->level < level)
			return true;
		reader->scanner.at += strlen(binary->token);
		if (binary->infix >= MATCHES && *next_token(reader) != '"' && *next_token(reader) != '\'')
			return scan_fail(&reader->scanner, "expected a pattern in quotes");
		if (binary->infix >= MATCHES ? !read_primary(reader, NULL, &right)
					     : !read_level(reader, binary->level + 1, value->type, &right))
			return false;
		*value = apply_binary(reader, at, binary->infix, *value, right);
	}
}
/* NOLINTEND(misc-no-recursion) */

bool read_expression(struct reader *reader, struct value *value)
{
	reader->moment = MOMENT_ENTRY;
	reader->depth = reader->terms = 0;
	return read_level(reader, 0, NULL, value);
}
