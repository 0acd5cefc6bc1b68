#include "query/spec_parser.h"

#include <probe.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/source_name.h"
#include "language/go_types.h"
#include "query/complaint.h"
#include "query/scanner.h"
#include "sys.h"

#define ARGUMENTS_MAX 32
#define FLOAT_ARGUMENTS_MAX 8

struct parser {
	struct scanner scanner;
	struct spec *spec;
	uint8_t positions;
	int integers, floats;		     /* the arguments taken so far */
	const char *lengths[FIELDS_MAX + 1]; /* where a buffer names its length, which may come later */
};

int argument_number(const char *name)
{
	struct scanner scanner = {name, name};
	uint64_t number;

	return scan(&scanner, "arg") && scan_integer(&scanner, &number) && scan_end(&scanner) && number < ARGUMENTS_MAX
		       ? (int)number
		       : -1;
}

int spec_find_field(const struct spec *spec, const char *name)
{
	for (size_t i = 0; i < spec->count; i++)
		if (strcmp(spec->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

/* Finds the field that a length names. An argN is added, hidden. */
static int spec_field(struct spec *spec, const char *name)
{
	int found = spec_find_field(spec, name), number = argument_number(name);

	if (found >= 0)
		return found;
	if (strcmp(name, "retval") == 0)
		return RESULT;
	if (number < 0 || spec->count == FIELDS_MAX)
		return -1;
	spec->fields[spec->count] = (struct field){.type = &untyped_type, .hidden = true, .index = number};
	snprintf(spec->fields[spec->count].name, NAME_SIZE, "%s", name);
	return (int)spec->count++;
}

static bool parse_length(struct parser *parser, struct field *field)
{
	struct scanner *scanner = &parser->scanner;
	char name[NAME_SIZE];
	uint64_t length = 0;
	const char *start;

	if (!scan(scanner, "["))
		return scan_fail(scanner, "a buffer needs a length: buf[16], buf[NAME] or buf[retval]");
	start = scanner->at;
	if (scan_name(scanner, name))
		parser->lengths[field - parser->spec->fields] = start;
	else if (!scan_integer(scanner, &length))
		return scan_fail(scanner, "expected a number or a name");
	field->length_field = -1;
	field->length = MIN(length, UINT32_MAX);
	return scan(scanner, "]") || scan_fail(scanner, "expected ]");
}

static bool may_be_go(const struct spec *spec)
{
	return spec->target.name.text && !spec->target.provider.text && strchr(spec->target.name.text, '.');
}

static bool parse_type(struct parser *parser, struct field *field)
{
	struct scanner before = parser->scanner;
	char name[NAME_SIZE] = "";

	scan_name(&parser->scanner, name);
	field->is_buffer = strcmp(name, "buf") == 0;
	field->type = type_named(field->is_buffer ? "ptr" : name);
	if (!field->type && may_be_go(parser->spec)) {
		field->type = go_type_named(name);
		parser->spec->has_go_types = true;
	}
	if (field->type)
		return !field->is_buffer || parse_length(parser, field);
	return scan_fail(&before, "unknown type; use s8..s64, u8..u64, x8..x64, f32, f64, ptr, str, buf[N] or void");
}

static bool parse_base(struct parser *parser, struct field *field)
{
	struct scanner *scanner = &parser->scanner, before = *scanner;
	bool is_register = scan(scanner, "%");
	char name[NAME_SIZE] = "";

	scan_name(scanner, name);
	field->origin = is_register				  ? FROM_REGISTER
			: spec_find_field(parser->spec, name) < 0 ? FROM_ARGUMENT
								  : FROM_FIELD;
	field->index = is_register		     ? probe_register(name)
		       : field->origin == FROM_FIELD ? spec_find_field(parser->spec, name)
						     : argument_number(name);
	return field->index >= 0 ||
	       scan_fail(&before,
			 is_register ? "no such register" : "expected arg0 to arg31, %REGISTER or an earlier name");
}

/* SOURCE is a base, or [SOURCE+OFFSET]. */
static bool parse_source(struct parser *parser, struct field *field)
{
	struct scanner *scanner = &parser->scanner;

	for (; scan(scanner, "["); field->hops++)
		if (field->hops == HOPS_MAX)
			return scan_fail(scanner, "a source may have at most 4 levels of brackets");
	if (!parse_base(parser, field))
		return false;
	for (size_t i = 0; i < field->hops; i++) {
		bool minus = scan(scanner, "-");
		uint64_t offset = 0;

		if ((minus || scan(scanner, "+")) && !scan_integer(scanner, &offset))
			return scan_fail(scanner, "expected an offset");
		field->offsets[i] = (int64_t)(minus ? -offset : offset);
		if (!scan(scanner, "]"))
			return scan_fail(scanner, "expected ]");
	}
	return true;
}

static bool take_next_argument(struct parser *parser, struct field *field)
{
	bool is_float = field->type->kind == TYPE_FLOAT;

	field->position = ++parser->positions;
	field->origin = is_float ? FROM_FLOAT_ARGUMENT : FROM_ARGUMENT;
	field->index = is_float ? parser->floats++ : parser->integers++;
	parser->integers += is_float * ARCH_FLOATS_TAKE_ARGUMENT_SLOTS;
	return parser->floats <= FLOAT_ARGUMENTS_MAX ||
	       scan_fail(&parser->scanner, "only the first 8 floats can be read");
}

static bool parse_field(struct parser *parser)
{
	struct scanner *scanner = &parser->scanner, before = *scanner;
	struct spec *spec = parser->spec;
	struct field *field = &spec->fields[spec->count];

	if (spec->count == FIELDS_MAX)
		return scan_fail(scanner, "at most 16 values can be taken from a call");
	field->type = &untyped_type;
	if (!scan_name(scanner, field->name))
		return scan_fail(scanner, "expected NAME:TYPE, with a name of at most 31 letters");
	field->hidden = strcmp(field->name, "_") == 0;
	if (!field->hidden && spec_find_field(spec, field->name) >= 0)
		return scan_fail(&before, "this name is taken");
	if (scan(scanner, ":") ? !parse_type(parser, field) : !field->hidden && !scan_fail(scanner, "expected :TYPE"))
		return false;
	field->hidden |= field->type->kind == TYPE_VOID;
	if (!(scan(scanner, "=") ? parse_source(parser, field) : take_next_argument(parser, field)))
		return false;
	spec->count++;
	return true;
}

static bool resolve_lengths(struct parser *parser)
{
	for (size_t i = 0; i <= FIELDS_MAX; i++) {
		struct scanner at = {parser->scanner.text, parser->lengths[i]}, rest = at;
		char name[NAME_SIZE];
		int found;

		if (!at.at || !scan_name(&rest, name))
			continue;
		found = spec_field(parser->spec, name);
		if (found < 0 || (parser->spec->fields[found].type->kind != TYPE_INTEGER &&
				  parser->spec->fields[found].type != &untyped_type))
			return scan_fail(&at, "a length must name an integer");
		parser->spec->fields[i].length_field = found;
	}
	return true;
}

/* A Go function may have several. */
static bool parse_result(struct parser *parser)
{
	struct scanner *scanner = &parser->scanner;
	struct field *result = &parser->spec->fields[RESULT];
	struct member results[FIELDS_MAX];
	size_t count = 0;

	if (!may_be_go(parser->spec) || !scan(scanner, "("))
		return parse_type(parser, result);
	do {
		if (!parse_type(parser, result))
			return false;
		if (result->is_buffer || result->type->kind == TYPE_VOID)
			return scan_fail(scanner,
					 "one of several results cannot be a buffer or void; bytes is a slice");
		results[count++] = (struct member){NULL, result->type == type_named("str") ? go_type_named("string")
											   : result->type};
	} while (count < FIELDS_MAX && scan(scanner, ","));
	parser->spec->has_go_types = true;
	result->type = type_of_results(results, count, true);
	return (result->type || complain("out of memory")) &&
	       (scan(scanner, ")") || scan_fail(scanner, "expected a comma or )"));
}

static bool parse_signature(struct parser *parser)
{
	struct scanner *scanner = &parser->scanner;

	parser->spec->lists_values = scan(scanner, "(");
	if (parser->spec->lists_values && !scan(scanner, ")")) {
		do {
			if (!parse_field(parser))
				return false;
		} while (scan(scanner, ","));
		if (!scan(scanner, ")"))
			return scan_fail(scanner, "expected a comma or )");
	}
	if (scan(scanner, "->") && !parse_result(parser))
		return false;
	return (scan_end(scanner) || scan_fail(scanner, "expected -> TYPE or the end")) && resolve_lengths(parser);
}

/* Brackets and arrows also occur in C++ names, and in paths. */
static size_t target_length(const char *text)
{
	const char *slash = strrchr(text, '/'), *colon = slash ? strchr(slash, ':') : NULL;
	const char *open = colon ? memrchr(slash, '(', colon - slash) : NULL;
	/* The colon in net/http.Get(url:str) ends no path. */
	const char *at = colon && colon[1] != ':' && (!open || memchr(open, ')', colon - open)) ? colon : text;

	for (int depth = 0; *at; at++) {
		const char *past = past_operator_sign(text, at);

		if (past != at)
			at = past - 1;
		else if ((*at == '\\' && at[1]) || (depth && starts_with(at, "->")))
			at++;
		else if (!depth && ((*at == '(' && !opens_parameters(text, at)) || starts_with(at, "->")))
			break;
		else
			depth = MAX(depth + !!strchr("<{([", *at) - !!strchr(">})]", *at), 0);
	}
	while (at > text && at[-1] == ' ')
		at--;
	return at - text;
}

bool spec_parse(const char *text, struct spec *spec)
{
	size_t length = target_length(text);
	struct parser parser = {{text, text + length}, spec};
	struct target_fault fault = {"out of memory", 0};

	*spec = (struct spec){.text = strndup(text, length)};
	spec->fields[RESULT] = (struct field){.name = "retval", .type = &untyped_type, .origin = FROM_RESULT};
	if (!spec->text || target_parse(spec->text, &spec->target, &fault))
		complain_at(text, fault.at, fault.why);
	else if (parse_signature(&parser))
		return true;
	spec_free(spec);
	return false;
}

void spec_free(struct spec *spec)
{
	target_free(&spec->target);
	free(spec->text);
	spec->text = NULL;
}
