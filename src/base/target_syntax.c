#include "base/target_syntax.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>

#include "base/source_name.h"
#include "base/util.h"

/* The first `wanted` that no backslash protects. A colon in "::" is not one, nor is that in Rust's {shim:vtable#0}. */
static char *find_plain(char *text, char wanted)
{
	for (; *text; text++) {
		if ((*text == '\\' && text[1]) || (*text == ':' && text[1] == ':'))
			text++;
		else if (starts_with(text, "{shim:"))
			text += strlen("{shim");
		else if (*text == wanted)
			return text;
	}
	return NULL;
}

/* Ends the text at `wanted`, and returns what follows. */
static char *cut(char *text, char wanted)
{
	char *at = find_plain(text, wanted);

	if (at)
		*at++ = 0;
	return at;
}

static struct pattern make_literal(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from == '\\')
			from++;
		*to++ = *from;
	}
	*to = 0;
	return (struct pattern){text, false};
}

static struct pattern make_pattern(char *text)
{
	char *bracket = find_plain(text, '[');

	if (find_plain(text, '*') || find_plain(text, '?') || (bracket && bracket[1] && find_plain(bracket + 2, ']')))
		return (struct pattern){text, true};
	return make_literal(text);
}

/* Returns 1 for a whole decimal or hex number, -1 for one that is too large, and 0 for anything else. */
static int parse_number(const char *text, uint64_t *value)
{
	bool hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
	const char *digits = hex ? text + 2 : text;

	if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return 0;
	errno = 0;
	*value = strtoull(digits, NULL, hex ? 16 : 10);
	return errno ? -1 : 1;
}

struct parser {
	struct target *target;
	struct target_fault *fault;
	char *copy;
};

static int refuse(const struct parser *parser, const char *at, const char *why)
{
	*parser->fault = (struct target_fault){why, at - parser->copy};
	return -EINVAL;
}

static int parse_marker(const struct parser *parser, char *provider)
{
	char *name = cut(provider, ':');

	if (!*provider || !name || !*name)
		return refuse(parser, provider + strlen(provider), "a marker is written usdt:PROVIDER:NAME");
	parser->target->provider = make_pattern(provider);
	parser->target->name = make_pattern(name);
	return 0;
}

static int parse_function(const struct parser *parser, char *name)
{
	struct target *target = parser->target;
	char *plus = NULL, *version;
	int number;

	for (char *at = name; (at = find_plain(at, '+')); at++)
		plus = at;
	number = plus ? parse_number(plus + 1, &target->offset) : 0;
	if (number < 0)
		return refuse(parser, plus + 1, "the offset is too large");
	if (number)
		*plus = 0;
	version = cut(name, '@');
	if (version) {
		version += *version == '@';
		if (!*version)
			return refuse(parser, version, "a version must follow the @");
		target->version = version;
	}
	if (!*name)
		return refuse(parser, name, "a function's name or address is missing");
	if (name[0] == '0' && tolower((unsigned char)name[1]) == 'x' && !strpbrk(name, "*?["))
		return parse_number(name, &target->address) > 0 && !version
			       ? 0
			       : refuse(parser, name, "not a 64-bit hex address");
	/* The stars in a C++ function's parameters are its own. */
	target->name = name_parameters(name) ? make_literal(name) : make_pattern(name);
	return 0;
}

static bool is_line_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static int parse_line(const struct parser *parser, char *file, const char *number)
{
	uint64_t line = 0;

	if (!*file)
		return refuse(parser, file, "a source file must come before the line");
	if (parse_number(number, &line) < 0 || !line || line > INT_MAX)
		return refuse(parser, number, "there is no such line number");
	parser->target->line = line;
	parser->target->name = make_pattern(file);
	return parser->target->name.is_glob ? refuse(parser, file, "a source file's name takes no wildcards") : 0;
}

/* Reports tell namesakes apart as "put [app:0x1139]" or "app:put [0x1139]". Both become "app:0x1139". */
static void reduce_to_address(char *text)
{
	char *open = strrchr(text, '['), *address = open ? strrchr(open, ':') : NULL, *colon = find_plain(text, ':');
	size_t digits;

	if (!open || open == text || open[-1] != ' ')
		return;
	address = address ? address + 1 : open + 1;
	digits = starts_with(address, "0x") ? strspn(address + 2, "0123456789abcdef") : 0;
	if (!digits || strcmp(address + 2 + digits, "]") != 0)
		return;
	address[2 + digits] = 0;
	memmove(address == open + 1 && colon ? colon + 1 : text, open + 1, strlen(open + 1) + 1);
}

/* A row may end in its other names, as in "memcpy (also memmove)". */
static void drop_aliases(char *text)
{
	char *aliases = strstr(text, " (also ");

	if (aliases && text[strlen(text) - 1] == ')' && !strchr(aliases, '/'))
		*aliases = 0;
}

static int parse(const struct parser *parser)
{
	char *text = parser->copy, *rest, *colon;

	for (const char *at = text; *at; at++)
		if (*at == '\\' && !*++at)
			return refuse(parser, at - 1, "nothing follows the backslash");
	drop_aliases(text);
	reduce_to_address(text);
	rest = cut(text, ':');
	if (!rest)
		return parse_function(parser, text);
	if (strcmp(text, "usdt") == 0)
		return parse_marker(parser, rest);
	if (is_line_number(rest))
		return parse_line(parser, text, rest);
	if (!*text)
		return refuse(parser, text, "a module must come before the colon");
	parser->target->module = make_pattern(text);
	if (starts_with(rest, "usdt:") && rest[5] != ':')
		return parse_marker(parser, rest + 5);
	colon = find_plain(rest, ':');
	if (colon && is_line_number(colon + 1))
		return parse_line(parser, rest, cut(rest, ':'));
	return parse_function(parser, rest);
}

/* How many bytes from `at` on belong to a Go name, whatever they would mean otherwise. */
static size_t go_literal_length(const char *text, const char *at)
{
	size_t length = 0;

	if (*at == '*' && at - text >= 2 && starts_with(at - 2, ".("))
		return at[1] == '_' || isalpha((unsigned char)at[1]) || (unsigned char)at[1] > SCHAR_MAX;
	if (*at == ':' && at[1] == '.' && at - text >= 4 && starts_with(at - 4, "type"))
		return at - text != 4 && at[-5] != ':' ? 0 : at[strlen(at) - 1] == '*' ? 1 : strlen(at);
	if (!starts_with(at, "[...]") && !starts_with(at, "[go.shape."))
		return 0;
	for (int depth = 0; at[length] && (depth || !length); length++)
		depth += (at[length] == '[') - (at[length] == ']');
	return length;
}

/* Puts backslashes into main.(*Server).Serve, main.Map[...] and type:.eq.main.Key. */
static char *protect_go_names(char *copy, const char *text)
{
	size_t literal = 0;
	char *to = copy;

	for (const char *at = text; *at; literal -= !!literal) {
		literal = literal ? literal : go_literal_length(text, at);
		if (literal)
			*to++ = '\\';
		else if (*at == '\\' && at[1])
			*to++ = *at++;
		*to++ = *at++;
	}
	*to = 0;
	return copy;
}

int target_parse(const char *text, struct target *target, struct target_fault *fault)
{
	size_t size = strnlen(text, TARGET_MAX + 1) + 1;
	int error;

	*target = (struct target){0};
	if (size > TARGET_MAX + 1) {
		*fault = (struct target_fault){"a target is at most 4096 bytes long", 0};
		return -EINVAL;
	}
	target->storage = malloc(3 * size);
	if (!target->storage)
		return -ENOMEM;
	target->text = memcpy(target->storage, text, size);
	error = parse(&(struct parser){target, fault, protect_go_names(target->storage + size, text)});
	if (error) {
		fault->at = MIN(fault->at, size - 1);
		target_free(target);
	}
	return error;
}

void target_free(struct target *target)
{
	free(target->storage);
	*target = (struct target){0};
}

bool pattern_matches(struct pattern pattern, const char *text)
{
	if (!pattern.is_glob)
		return strcmp(pattern.text, text) == 0;
	return strcmp(pattern.text, "*") == 0 || fnmatch(pattern.text, text, 0) == 0;
}

bool matches_any_glob(const char *name, const char *const *globs)
{
	while (*globs && fnmatch(*globs, name, 0) != 0)
		globs++;
	return *globs;
}

/* Tries libssl.so.1.1, libssl.so.1, libssl.so and libssl; and for libfoo-2.0.so, libfoo-2.0 and libfoo. */
static bool matches_file_name(struct pattern pattern, const char *name)
{
	char shorter[NAME_MAX + 1] = "", *library, *end;

	strncat(shorter, name, NAME_MAX);
	library = strstr(shorter, ".so");
	while (!pattern_matches(pattern, shorter)) {
		end = strrchr(shorter, library && *library ? '.' : '-');
		if (!library || !end || (!*library && !isdigit((unsigned char)end[1])))
			return false;
		*end = 0;
	}
	return true;
}

bool pattern_matches_module(struct pattern pattern, const char *name, const char *path)
{
	char *real;
	bool same;

	if (!strchr(pattern.text, '/'))
		return matches_file_name(pattern, name) || matches_file_name(pattern, file_name(path));
	if (pattern_matches(pattern, path))
		return true;
	real = pattern.is_glob ? NULL : realpath(pattern.text, NULL);
	same = real && strcmp(real, path) == 0;
	free(real);
	return same;
}
