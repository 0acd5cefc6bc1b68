#include "report/spec.h"

#include <probe.h>
#include <stdio.h>
#include <stdlib.h>

#include "sys.h"

#define ARGUMENTS_MAX 32
#define FLOAT_ARGUMENTS_MAX 8

static const struct {
	const char *name;
	uint8_t kind, size;
} types[] = {
	{"s8", KIND_SIGNED, 1},	  {"s16", KIND_SIGNED, 2},   {"s32", KIND_SIGNED, 4},	{"s64", KIND_SIGNED, 8},
	{"u8", KIND_UNSIGNED, 1}, {"u16", KIND_UNSIGNED, 2}, {"u32", KIND_UNSIGNED, 4}, {"u64", KIND_UNSIGNED, 8},
	{"x8", KIND_HEX, 1},	  {"x16", KIND_HEX, 2},	     {"x32", KIND_HEX, 4},	{"x64", KIND_HEX, 8},
	{"f32", KIND_FLOAT, 4},	  {"f64", KIND_FLOAT, 8},    {"ptr", KIND_POINTER, 8},	{"str", KIND_STRING, 8},
	{"buf", KIND_BUFFER, 8},  {"void", KIND_VOID, 8},
};

struct parser {
	struct scanner scanner;
	struct spec *spec;
	int integers, floats;		     /* the arguments taken so far */
	const char *lengths[FIELDS_MAX + 1]; /* where a buffer names its length, which may come later */
};

static int argument_number(const char *name)
{
	struct scanner scanner = {name, name};
	uint64_t number;

	return scan(&scanner, "arg") && scan_integer(&scanner, &number) && scan_end(&scanner) && number < ARGUMENTS_MAX
		       ? (int)number
		       : -1;
}

static int find_field(const struct spec *spec, const char *name)
{
	for (size_t i = 0; i < spec->count; i++)
		if (strcmp(spec->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

int spec_field(struct spec *spec, const char *name)
{
	int found = find_field(spec, name), number = argument_number(name);

	if (found >= 0)
		return found;
	if (strcmp(name, "retval") == 0)
		return RESULT;
	if (number < 0 || spec->count == FIELDS_MAX)
		return -1;
	spec->fields[spec->count] = (struct field){.size = 8, .hidden = true, .index = number};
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

static bool parse_type(struct parser *parser, struct field *field)
{
	struct scanner before = parser->scanner;
	char name[NAME_SIZE] = "";

	scan_name(&parser->scanner, name);
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		if (strcmp(name, types[i].name) == 0) {
			field->kind = types[i].kind;
			field->size = types[i].size;
			return field->kind != KIND_BUFFER || parse_length(parser, field);
		}
	}
	return scan_fail(&before, "unknown type; use s8..s64, u8..u64, x8..x64, f32, f64, ptr, str, buf[N] or void");
}

static bool parse_base(struct parser *parser, struct field *field)
{
	struct scanner *scanner = &parser->scanner, before = *scanner;
	bool is_register = scan(scanner, "%");
	char name[NAME_SIZE] = "";

	scan_name(scanner, name);
	field->origin = is_register ? FROM_REGISTER : find_field(parser->spec, name) < 0 ? FROM_ARGUMENT : FROM_FIELD;
	field->index = is_register		     ? probe_register(name)
		       : field->origin == FROM_FIELD ? find_field(parser->spec, name)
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
	bool is_float = field->kind == KIND_FLOAT;

	field->origin = is_float ? FROM_FLOAT_ARGUMENT : FROM_ARGUMENT;
	field->index = is_float ? parser->floats++ : parser->integers++;
#ifdef ARCH_FLOATS_TAKE_ARGUMENT_SLOTS
	parser->integers += is_float;
#endif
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
	field->size = 8;
	if (!scan_name(scanner, field->name))
		return scan_fail(scanner, "expected NAME:TYPE, with a name of at most 31 letters");
	field->hidden = strcmp(field->name, "_") == 0;
	if (!field->hidden && find_field(spec, field->name) >= 0)
		return scan_fail(&before, "this name is taken");
	if (scan(scanner, ":") ? !parse_type(parser, field) : !field->hidden && !scan_fail(scanner, "expected :TYPE"))
		return false;
	field->hidden |= field->kind == KIND_VOID;
	if (!(scan(scanner, "=") ? parse_source(parser, field) : take_next_argument(parser, field)))
		return false;
	spec->count++;
	return true;
}

static bool resolve_lengths(struct parser *parser)
{
	for (size_t i = 0; i <= FIELDS_MAX; i++) {
		struct scanner at = {parser->scanner.text, parser->lengths[i], parser->scanner.complaint}, rest = at;
		char name[NAME_SIZE];
		int found;

		if (!at.at || !scan_name(&rest, name))
			continue;
		found = spec_field(parser->spec, name);
		if (found < 0 || parser->spec->fields[found].kind > KIND_HEX)
			return scan_fail(&at, "a length must name an integer");
		parser->spec->fields[i].length_field = found;
	}
	return true;
}

static bool parse_signature(struct parser *parser)
{
	struct scanner *scanner = &parser->scanner;

	if (scan(scanner, "(") && !scan(scanner, ")")) {
		do {
			if (!parse_field(parser))
				return false;
		} while (scan(scanner, ","));
		if (!scan(scanner, ")"))
			return scan_fail(scanner, "expected a comma or )");
	}
	if (scan(scanner, "->") && !parse_type(parser, &parser->spec->fields[RESULT]))
		return false;
	return (scan_end(scanner) || scan_fail(scanner, "expected -> TYPE or the end")) && resolve_lengths(parser);
}

/* Brackets and arrows also occur in C++ names, and in paths. */
static size_t target_length(const char *text)
{
	const char *slash = strrchr(text, '/'), *at = slash && strchr(slash, ':') ? strchr(slash, ':') : text;

	for (int depth = 0; *at; at++) {
		bool is_operator = at - text >= 8 && starts_with(at - 8, "operator");

		if ((*at == '\\' && at[1]) ||
		    (is_operator && (starts_with(at, "()") || starts_with(at, "->") || starts_with(at, "<<"))))
			at++;
		else if (!depth && ((*at == '(' && !starts_with(at, "(anonymous ")) || starts_with(at, "->")))
			break;
		else if (!is_operator)
			depth = MAX(depth + (*at == '<' || *at == '{') - (*at == '>' || *at == '}'), 0);
	}
	while (at > text && at[-1] == ' ')
		at--;
	return at - text;
}

bool spec_parse(const char *text, struct spec *spec, struct complaint *complaint)
{
	size_t length = target_length(text);
	struct parser parser = {{text, text + length, complaint}, spec};
	struct target_fault fault = {"out of memory", 0};

	*spec = (struct spec){.text = strndup(text, length)};
	spec->fields[RESULT] = (struct field){.name = "retval", .size = 8, .origin = FROM_RESULT};
	if (!spec->text || target_parse(spec->text, &spec->target, &fault))
		complain_at(complaint, text, fault.at, fault.why);
	else if (parse_signature(&parser))
		return true;
	spec_free(spec);
	return false;
}

void spec_free(struct spec *spec)
{
	target_free(&spec->target);
	free(spec->text);
	free(spec->filter);
	spec->text = NULL;
	spec->filter = NULL;
}

uint64_t field_integer(const struct field *field, uint64_t bits)
{
	unsigned width = field->kind == KIND_AUTO && bits >> 32 == 0 ? 32 : 8 * field->size;

	return field->kind <= KIND_SIGNED ? (uint64_t)sign_extend(bits, width) : bits << (64 - width) >> (64 - width);
}

long double field_number(const struct field *field, uint64_t bits)
{
	double real;

	memcpy(&real, &bits, sizeof real);
	if (field->kind == KIND_FLOAT)
		return real;
	if (field->kind <= KIND_SIGNED)
		return (int64_t)field_integer(field, bits);
	return field_integer(field, bits);
}
