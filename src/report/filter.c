#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "report/spec.h"

#define NESTING_MAX 32

enum wildcard { ANY_BYTE = 256, ANY_BYTES };

enum op {
	OR,
	AND,
	EQUAL,
	UNEQUAL,
	AT_MOST,
	AT_LEAST,
	LESS,
	MORE,
	BITS, /* these take two values */
	NOT,
	NEGATE, /* one */
	NUMBER,
	FIELD,
	TEXT,
	DURATION,
	ERRNO,
	TID, /* none */
};

/* Unlike in C, & binds tighter than a comparison. */
static const struct {
	const char *token;
	uint8_t level;
} binaries[] = {
	[OR] = {"||", 0},	[AND] = {"&&", 1}, [EQUAL] = {"==", 2}, [UNEQUAL] = {"!=", 2}, [AT_MOST] = {"<=", 2},
	[AT_LEAST] = {">=", 2}, [LESS] = {"<", 2}, [MORE] = {">", 2},	[BITS] = {"&", 3},
};

struct compiler {
	struct scanner scanner;
	struct spec *spec;
	struct filter *filter;
	int depth;
};

static bool add(struct compiler *compiler, enum op op, int index, long double number)
{
	struct filter *filter = compiler->filter;

	if (filter->count == FILTER_STEPS_MAX)
		return scan_fail(&compiler->scanner, "a filter may have at most 64 terms and operators");
	filter->steps[filter->count++] = (struct filter_step){number, op, index};
	filter->needs_return |= op == DURATION || op == ERRNO;
	return true;
}

/* After a backslash. It takes the escapes that `trace` prints for single bytes; before any other, it means that one. */
static uint8_t parse_escape(struct scanner *scanner)
{
	char byte = *scanner->at++, digits[] = "0x..";
	uint64_t value;

	if (byte == 'x' && strspn(scanner->at, "0123456789abcdefABCDEF") >= 2) {
		memcpy(digits + 2, scanner->at, 2);
		scanner->at += 2;
		return scan_integer(&(struct scanner){digits, digits}, &value) ? value : 0;
	}
	return byte == 'n' ? '\n' : byte == 'r' ? '\r' : byte == 't' ? '\t' : byte;
}

static bool parse_literal(struct scanner *scanner, struct filter_text *text, bool is_glob)
{
	char quote = *scanner->at++;

	while (*scanner->at != quote) {
		uint16_t item = (uint8_t)*scanner->at;

		if (!item || text->size == COUNT_OF(text->items))
			return scan_fail(scanner,
					 item ? "a string may have at most 256 bytes" : "the string has no end");
		scanner->at++;
		if (item == '\\' && *scanner->at)
			item = parse_escape(scanner);
		else if (is_glob && (item == '*' || item == '?'))
			item = item == '*' ? ANY_BYTES : ANY_BYTE;
		text->items[text->size++] = item;
	}
	scanner->at++;
	return true;
}

/* A string's name is its address, unless a comparison with a literal follows. */
static bool parse_field(struct compiler *compiler, int index)
{
	struct scanner *scanner = &compiler->scanner, after_name = *scanner;
	const struct field *field = &compiler->spec->fields[index];
	struct filter *filter = compiler->filter;
	bool negated = scan(scanner, "!"), is_glob = scan(scanner, "~");
	bool compares = is_glob || scan(scanner, negated ? "=" : "==");

	filter->needs_return |= field_is_late(field);
	if (!compares || scan_end(scanner) || (*scanner->at != '"' && *scanner->at != '\'')) {
		if (is_glob)
			return scan_fail(scanner, "expected a pattern in quotes");
		*scanner = after_name;
		return add(compiler, FIELD, index, 0);
	}
	if (field->kind != KIND_STRING && field->kind != KIND_BUFFER)
		return scan_fail(scanner, "only a str or buf value can be compared with a string");
	if (filter->text_count == FILTER_TEXTS_MAX)
		return scan_fail(scanner, "a filter may have at most 8 strings");
	filter->texts[filter->text_count] = (struct filter_text){index};
	return parse_literal(scanner, &filter->texts[filter->text_count], is_glob) &&
	       add(compiler, TEXT, (int)filter->text_count++, 0) && (!negated || add(compiler, NOT, 0, 0));
}

static bool parse_name(struct compiler *compiler)
{
	static const char *const variables[] = {[DURATION] = "duration", "errno", "tid"};
	struct scanner before = compiler->scanner;
	char name[NAME_SIZE];
	int field;

	if (!scan_name(&compiler->scanner, name))
		return scan_fail(&before, isdigit((unsigned char)*compiler->scanner.at)
						  ? "not a number that fits 64 bits"
						  : "expected a name or a number");
	field = spec_field(compiler->spec, name);
	if (field >= 0)
		return parse_field(compiler, field);
	for (enum op op = DURATION; op <= TID; op++)
		if (strcmp(name, variables[op]) == 0 || (op == DURATION && strcmp(name, "duration_ns") == 0))
			return add(compiler, op, 0, 0);
	if (errno_number(name))
		return add(compiler, NUMBER, 0, errno_number(name));
	return scan_fail(
		&before,
		"unknown name; use one from each target's spec, arg0 to arg31, retval, errno, duration or tid");
}

static bool is_single(const struct compiler *compiler, size_t step)
{
	const struct filter_step *first = &compiler->filter->steps[step];
	const struct field *field = &compiler->spec->fields[first->op == FIELD ? first->index : 0];

	return first->op == FIELD && field->kind == KIND_FLOAT && field->size == sizeof(float);
}

/* So that an f32 equals the number that `trace` prints for it. A comparison's operands start at these steps. */
static void round_for_singles(struct compiler *compiler, size_t left, size_t right)
{
	struct filter_step *steps = compiler->filter->steps;

	if (is_single(compiler, left))
		steps[right].number = (float)steps[right].number;
	if (is_single(compiler, right))
		steps[left].number = (float)steps[left].number;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by NESTING_MAX */
static bool parse_level(struct compiler *compiler, unsigned level);

static bool parse_term(struct compiler *compiler)
{
	struct scanner *scanner = &compiler->scanner;
	long double number;
	bool good;

	if (++compiler->depth > NESTING_MAX)
		return scan_fail(scanner, "a filter may be nested at most 32 deep");
	if (scan(scanner, "(")) {
		good = parse_level(compiler, 0) && (scan(scanner, ")") || scan_fail(scanner, "expected )"));
	} else if (scan(scanner, "!") || scan(scanner, "-")) {
		enum op op = scanner->at[-1] == '!' ? NOT : NEGATE;

		good = parse_term(compiler) && add(compiler, op, 0, 0);
	} else if (scan_number(scanner, &number)) {
		scan_unit(scanner, &number);
		good = add(compiler, NUMBER, 0, number);
	} else {
		good = parse_name(compiler);
	}
	compiler->depth--;
	return good;
}

static bool parse_level(struct compiler *compiler, unsigned level)
{
	size_t left = compiler->filter->count, right;

	if (!parse_term(compiler))
		return false;
	for (;;) {
		struct scanner ahead = compiler->scanner;
		enum op op = OR;

		while (op <= BITS && !scan(&ahead, binaries[op].token))
			op++;
		if (op > BITS || binaries[op].level < level)
			return true;
		compiler->scanner = ahead;
		right = compiler->filter->count;
		if (!parse_level(compiler, binaries[op].level + 1))
			return false;
		if (op >= EQUAL && op <= MORE)
			round_for_singles(compiler, left, right);
		if (!add(compiler, op, 0, 0))
			return false;
	}
}
/* NOLINTEND(misc-no-recursion) */

bool filter_compile(const char *text, struct spec *spec, struct complaint *complaint)
{
	struct compiler compiler = {{text, text, complaint}, spec, calloc(1, sizeof(struct filter)), 0};

	spec->filter = compiler.filter;
	if (!spec->filter)
		return complain(complaint, "out of memory");
	return parse_level(&compiler, 0) &&
	       (scan_end(&compiler.scanner) || scan_fail(&compiler.scanner, "expected an operator or the end"));
}

/* fnmatch() may allocate. */
static bool text_matches(const struct filter_text *glob, const char *bytes, size_t size)
{
	size_t in_glob = 0, in_text = 0, star = 0, star_text = 0;

	while (in_text < size) {
		if (in_glob < glob->size && glob->items[in_glob] == ANY_BYTES) {
			star = ++in_glob;
			star_text = in_text;
		} else if (in_glob < glob->size &&
			   (glob->items[in_glob] == ANY_BYTE || glob->items[in_glob] == (uint8_t)bytes[in_text])) {
			in_glob++;
			in_text++;
		} else if (star) {
			in_glob = star;
			in_text = ++star_text;
		} else {
			return false;
		}
	}
	while (in_glob < glob->size && glob->items[in_glob] == ANY_BYTES)
		in_glob++;
	return in_glob == glob->size;
}

unsigned filter_match_texts(const struct filter *filter, int field, const char *bytes, size_t size)
{
	unsigned matched = 0;

	for (size_t i = 0; filter && i < filter->text_count; i++)
		if (filter->texts[i].field == field && text_matches(&filter->texts[i], bytes, size))
			matched |= 1U << i;
	return matched;
}

static uint64_t bits_of(long double number)
{
	if (!(number >= INT64_MIN && number <= UINT64_MAX))
		return 0;
	return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

/* What could not be read is a NaN: not true, and neither equal to, above nor below anything. */
static bool is_true(long double number)
{
	return number != 0 && !isnan(number);
}

/* A long double holds every 64-bit integer of either sign exactly, so mixed comparisons need no rules. */
static long double apply(enum op op, long double a, long double b)
{
	switch (op) {
	case OR:
		return is_true(a) || is_true(b);
	case AND:
		return is_true(a) && is_true(b);
	case EQUAL:
		return a == b;
	case UNEQUAL:
		return a != b;
	case AT_MOST:
		return a <= b;
	case AT_LEAST:
		return a >= b;
	case LESS:
		return a < b;
	case MORE:
		return a > b;
	default:
		return bits_of(a) & bits_of(b);
	}
}

static long double load(const struct spec *spec, const struct filter_step *step, const struct filter_input *input)
{
	switch (step->op) {
	case FIELD:
		if (input->unreadable >> step->index & 1)
			return NAN;
		return field_number(&spec->fields[step->index], input->values[step->index]);
	case TEXT:
		return input->texts_matched >> step->index & 1;
	case DURATION:
		return input->duration_ns;
	case ERRNO:
		return input->error_number;
	case TID:
		return input->tid;
	default:
		return step->number;
	}
}

bool filter_passes(const struct spec *spec, const struct filter_input *input)
{
	long double stack[FILTER_STEPS_MAX], top = 0;
	size_t depth = 0;

	for (size_t i = 0; i < spec->filter->count; i++) {
		const struct filter_step *step = &spec->filter->steps[i];

		if (step->op >= NUMBER) {
			stack[depth++] = top;
			top = load(spec, step, input);
		} else if (step->op >= NOT) {
			top = step->op == NOT ? !is_true(top) : -top;
		} else if (depth) {
			top = apply(step->op, stack[--depth], top);
		}
	}
	return is_true(top);
}
