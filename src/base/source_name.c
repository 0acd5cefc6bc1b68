#include "base/source_name.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/util.h"

#define PARTS_MAX (NAME_KEYS_MAX - 1)
#define PARAMETERS_MAX 2048
#define PATH_TEXT_MAX 4096

/* What lies between two "::". */
struct part {
	struct word word, arguments; /* the latter with their angle brackets */
};

struct path {
	struct part parts[PARTS_MAX];
	size_t count;
};

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

static bool word_is(struct word word, const char *text)
{
	return word.size == strlen(text) && memcmp(word.text, text, word.size) == 0;
}

const char *past_operator_sign(const char *text, const char *at)
{
	static const char *const signs[] = {"()", "->*", "->", "<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"};
	size_t length = strlen("operator");

	if (at == text || at[-1] != 'r' || (size_t)(at - text) < length || !starts_with(at - length, "operator") ||
	    (at - length > text && is_word_letter(*(at - length - 1))))
		return at;
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (starts_with(at, signs[i]))
			return at + strlen(signs[i]);
	return at;
}

const char *past_thunk_words(const char *name)
{
	static const char *const kinds[] = {"non-virtual thunk to ", "virtual thunk to ", "covariant return thunk to "};

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (*name == *kinds[i] && starts_with(name, kinds[i]))
			return name + strlen(kinds[i]);
	return name;
}

/* Past a letter, an operator's sign, or a pair of brackets with all that is in it. */
static const char *past_item(const char *text, const char *at)
{
	int depth = 0;

	do {
		const char *past;

		/* Most of a name is words, and no sign starts with a letter. */
		while (depth && *at >= 'a' && *at <= 'z' && at[1])
			at++;
		past = past_operator_sign(text, at);
		if (past == at && *at == '-' && starts_with(at, "->"))
			past += strlen("->");
		if (past == at) {
			depth += (*at == '<' || *at == '(' || *at == '{' || *at == '[') -
				 (*at == '>' || *at == ')' || *at == '}' || *at == ']');
			past++;
		}
		at = past;
	} while (*at && depth > 0);
	return at;
}

/* The first `wanted` outside brackets, or `end`. */
static const char *find_outside(const char *text, const char *at, const char *end, const char *wanted)
{
	while (at < end && !(*at == *wanted && starts_with(at, wanted) && past_operator_sign(text, at) == at))
		at = past_item(text, at);
	return MIN(at, end);
}

const char *name_parameters(const char *name)
{
	const char *end = name + strlen(name), *last = NULL, *closing = strrchr(name, ')');

	if (!strchr(name, '(') || (closing && !strchr(closing, '(') && strchr(closing, ':')))
		return NULL;
	for (const char *at = name; (at = find_outside(name, at, end, "(")) < end; at = past_item(name, at))
		last = at;
	/* Go puts a method's receiver after a dot. */
	return last && last > name && last[-1] != '.' && !strchr(past_item(name, last), ':') ? last : NULL;
}

static bool is_builtin_type(struct word word)
{
	static const char *const types[] = {"void",   "bool",	 "char",    "short",	"int",	    "long",    "float",
					    "double", "wchar_t", "char8_t", "char16_t", "char32_t", "__int128"};

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (word_is(word, types[i]))
			return true;
	return false;
}

bool opens_parameters(const char *target, const char *at)
{
	struct word first = {at + 1 + strspn(at + 1, " "), 0};
	const char *next;

	if (starts_with(past_item(target, at), "::") || (at > target && at[-1] == '.'))
		return true;
	while (is_word_letter(first.text[first.size]))
		first.size++;
	next = first.text + first.size + strspn(first.text + first.size, " ");
	if (!first.size)
		return *next == '(' || starts_with(next, "...");
	if (word_is(first, "_") || !*next || *next == '=' || (*next == ':' && next[1] != ':'))
		return false;
	/* open(path) is a spec that lacks its types. */
	return !strchr(",)", *next) || is_builtin_type(first) || isupper((unsigned char)*first.text) ||
	       memmem(target, at - target, "::", 2);
}

static bool is_transparent(struct word word)
{
	static const char *const names[] = {
		"(anonymous namespace)", "__cxx11", "_V2", "__1", "__2", "__ndk1", "__Cr", "__8"};

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (word_is(word, names[i]))
			return true;
	return false;
}

static void add_part(struct path *path, const char *name, const char *at, const char *end)
{
	const char *angle = find_outside(name, at, end, "<");
	struct part part = {{at, angle - at}, {angle, end - angle}};

	/* A clone's suffix follows the arguments. Such a part is only ever meant whole. */
	if (angle < end && past_item(name, angle) < end)
		part = (struct part){{at, end - at}};
	while (part.word.size && at[part.word.size - 1] == ' ')
		part.word.size--;
	if (path->count == 1 && word_is(path->parts[0].word, "std") && word_is(part.word, "string"))
		part.word = (struct word){"basic_string", strlen("basic_string")};
	if (!part.word.size && path->count)
		path->parts[path->count - 1].arguments = part.arguments; /* Rust's parse::<u8> */
	else if (part.word.size && !is_transparent(part.word))
		path->parts[path->count < PARTS_MAX ? path->count++ : PARTS_MAX - 1] = part;
}

/* Rust gives a method's type as <Type>, <Type as Trait>, module::<impl Type> or module::<impl Trait for Type>. */
static struct word owner_of_method(const char *name, const char *at, const char *end, bool prefers_trait)
{
	bool is_impl = starts_with(at, "<impl ");
	const char *between = is_impl ? " for " : " as ", *first = at + (is_impl ? strlen("<impl ") : 1),
		   *close = end - 1;
	const char *split = find_outside(name, first, close, between), *second = split + strlen(between);

	if (split == close || is_impl == prefers_trait)
		return (struct word){first, split - first};
	return (struct word){second, close - second};
}

static void read_path_as(const char *name, bool prefers_trait, struct path *path)
{
	const char *parameters = name_parameters(name), *last = parameters ? parameters : name + strlen(name), *end;

	path->count = 0;
	for (const char *at = past_thunk_words(name); at < last; at = MIN(end + strlen("::"), last)) {
		struct word type;

		end = find_outside(name, at, last, "::");
		if (*at != '<' || end == last || end - at < 2 || (at != name && !starts_with(at, "<impl "))) {
			add_part(path, name, at, end);
			continue;
		}
		type = owner_of_method(name, at, end, prefers_trait);
		path->count = 0;
		for (const char *in = type.text, *stop = in + type.size, *next; in < stop; in = next + strlen("::")) {
			next = find_outside(name, in, stop, "::");
			add_part(path, name, in, next);
		}
	}
}

static void read_path(const char *name, struct path *path)
{
	read_path_as(name, false, path);
}

static bool same_but_for_spaces(struct word a, struct word b)
{
	size_t i = 0, j = 0;

	for (;; i++, j++) {
		while (i < a.size && a.text[i] == ' ')
			i++;
		while (j < b.size && b.text[j] == ' ')
			j++;
		if (i == a.size || j == b.size || a.text[i] != b.text[j])
			return i == a.size && j == b.size;
	}
}

/* As in Map<K, V>. */
static bool are_placeholders(struct word arguments)
{
	for (size_t i = 1; i + 1 < arguments.size; i++)
		if (!strchr(", ", arguments.text[i]) &&
		    (!isupper((unsigned char)arguments.text[i]) || is_word_letter(arguments.text[i + 1])))
			return false;
	return true;
}

/* Past std::string's last word as the demangler writes it out, if that starts here. Otherwise `at`. */
static const char *past_string_type(const char *text, const char *at)
{
	static const char *const starts[] = {"__cxx11::basic_string<char,", "__1::basic_string<char,"};

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (starts_with(at, starts[i]))
			return past_item(text, strchr(at, '<'));
	return at;
}

/* A symbol does not say which arguments are defaults, so at any depth the last ones may be left out. */
static bool abridges_arguments(struct word written, struct word shown)
{
	const char *at = shown.text, *end = at + shown.size;

	for (const char *in = written.text; in < written.text + written.size; in++) {
		if (*in == ' ')
			continue;
		while (at < end && *at == ' ')
			at++;
		if (*in == '>' && at < end && *at == ',')
			at = find_outside(shown.text, at, end, ">");
		if (at < end && starts_with(in, "string") && past_string_type(shown.text, at) != at) {
			at = past_string_type(shown.text, at);
			in += strlen("string") - 1;
		} else if (at >= end || *at++ != *in) {
			return false;
		}
	}
	return at == end;
}

static bool part_means(const struct part *written, const struct part *shown, enum omission omission)
{
	bool is_loose = omission == OMITS_INNER_NAMESPACES;
	struct word word = shown->word;

	/* A local class has a function for its scope, with that one's parameters. */
	if (is_loose && word.size > written->word.size && word.text[written->word.size] == '(' &&
	    !word_is(written->word, "operator"))
		word.size = written->word.size;
	if (!same_but_for_spaces(written->word, word))
		return false;
	if (!written->arguments.size || same_but_for_spaces(written->arguments, shown->arguments))
		return true;
	return is_loose && shown->arguments.size &&
	       (are_placeholders(written->arguments) || abridges_arguments(written->arguments, shown->arguments));
}

/* Writes "(const char *)" as the demangler does, which is "(char const*)". */
static struct word move_const(const char *parameters, char text[PARAMETERS_MAX])
{
	bool pending = false, starts = true;
	size_t size = 0;

	text[size++] = '(';
	for (const char *at = parameters + 1, *past; *at; at = past) {
		past = past_item(parameters, at);
		if (size + (past - at) + strlen("const") > PARAMETERS_MAX)
			return (struct word){parameters, strlen(parameters)};
		if (starts && starts_with(at, "const ")) {
			past = at + strlen("const");
			pending = true;
			continue;
		}
		for (const char *letter = "const"; pending && strchr("*&", *at) && *letter; letter++)
			text[size++] = *letter;
		pending &= !strchr("*&,)", *at);
		starts = *at == ',' || (starts && *at == ' ');
		memcpy(text + size, at, past - at);
		size += past - at;
	}
	return (struct word){text, size};
}

static bool parameters_mean(const char *written, const char *shown)
{
	char text[PARAMETERS_MAX];

	return !written ||
	       (shown && same_but_for_spaces(move_const(written, text), (struct word){shown, strlen(shown)}));
}

/* Namespaces go in lower case by nearly every convention. An outermost inline one is a version, such as v2. */
static bool may_be_inline(const struct path *path, size_t index, enum omission omission)
{
	const struct part *part = &path->parts[index];
	const char *text = part->word.text;

	if (omission == OMITS_DETAILS || index + 1 == path->count || part->arguments.size)
		return false;
	return (tolower((unsigned char)text[0]) == 'v' && isdigit((unsigned char)text[1])) ||
	       (omission == OMITS_INNER_NAMESPACES && index && (islower((unsigned char)text[0]) || text[0] == '_'));
}

static bool path_means(const struct path *wanted, const struct path *found, size_t first, enum omission omission)
{
	size_t next = 0;

	for (size_t i = first; i < found->count; i++) {
		if (next < wanted->count && (next + 1 == wanted->count) == (i + 1 == found->count) &&
		    part_means(&wanted->parts[next], &found->parts[i], omission))
			next++;
		else if (!may_be_inline(found, i, omission))
			return false;
	}
	return next && next == wanted->count;
}

static bool fits(const struct path *wanted, const char *shown, bool by_trait, enum omission omission)
{
	struct path found;
	bool is_found;

	read_path_as(shown, by_trait, &found);
	is_found = path_means(wanted, &found, 0, omission);
	/* A lone word keeps its place: it may be meant for a library that is still to come. */
	for (size_t first = 1; !is_found && omission != OMITS_DETAILS && wanted->count > 1 && first < found.count;
	     first++)
		is_found = path_means(wanted, &found, first, omission);
	return is_found;
}

/* Who names a trait means that one. */
static bool trait_fits(const char *written, const char *shown, enum omission omission)
{
	struct path wanted;

	if (*written != '<' || !strstr(written, " as ") ||
	    strncmp(written, shown, past_item(written, written) - written) == 0)
		return true;
	read_path_as(written, true, &wanted);
	return fits(&wanted, shown, true, omission);
}

static bool means(const char *written, const char *shown, enum omission omission)
{
	struct path wanted;

	if (strcmp(written, shown) == 0)
		return true;
	if (strncmp(written, shown, past_thunk_words(written) - written) != 0 || !trait_fits(written, shown, omission))
		return false;
	read_path(written, &wanted);
	return (fits(&wanted, shown, false, omission) ||
		(omission != OMITS_DETAILS && strchr(shown, '<') && fits(&wanted, shown, true, omission))) &&
	       parameters_mean(name_parameters(written), name_parameters(shown));
}

bool name_means(const char *written, const char *shown)
{
	return means(written, shown, OMITS_DETAILS);
}

bool name_shortens(const char *written, const char *shown)
{
	return means(written, shown, OMITS_OUTER_SCOPES);
}

bool name_may_mean(const char *written, const char *shown)
{
	return means(written, shown, OMITS_INNER_NAMESPACES);
}

/* Most names fail this, which is much faster than reading their paths. */
static bool has_words_of(const char *glob, const char *shown)
{
	for (const char *at = glob, *end; *at && *at != '['; at = end + (end == at)) {
		for (end = at; is_word_letter(*end);)
			end++;
		if (end > at && !memmem(shown, strlen(shown), at, end - at))
			return false;
	}
	return true;
}

/* From the part `first` on. What may be left out is kept if the glob seems to speak of it. */
static bool glob_matches_path(const char *glob, const struct path *path, size_t first, enum omission omission)
{
	char text[PATH_TEXT_MAX], *end = text;

	for (size_t i = first; i < path->count; i++) {
		struct part part = path->parts[i];
		size_t arguments = strchr(glob, '<') ? part.arguments.size : 0;

		if (may_be_inline(path, i, omission) && !memmem(glob, strlen(glob), part.word.text, part.word.size))
			continue;
		if ((end - text) + strlen("::") + part.word.size + arguments >= sizeof text)
			return false;
		if (end > text)
			end = mempcpy(end, "::", strlen("::"));
		end = mempcpy(end, part.word.text, part.word.size);
		if (arguments)
			end = mempcpy(end, part.arguments.text, arguments);
	}
	*end = 0;
	return fnmatch(glob, text, 0) == 0;
}

bool glob_means(const char *glob, const char *shown, enum omission omission)
{
	struct path path;
	bool is_found;

	if (fnmatch(glob, shown, 0) == 0)
		return true;
	if (!has_words_of(glob, shown))
		return false;
	read_path(shown, &path);
	is_found = glob_matches_path(glob, &path, 0, OMITS_DETAILS);
	for (size_t first = 0; !is_found && omission != OMITS_DETAILS && strstr(glob, "::") && first < path.count;
	     first++)
		is_found = glob_matches_path(glob, &path, first, omission);
	return is_found;
}

static uint64_t hash_but_spaces(uint64_t hash, struct word word)
{
	for (size_t i = 0; i < word.size; i++)
		hash = hash_bytes(hash, &word.text[i], word.text[i] != ' ');
	return hash_bytes(hash, ":", 1) | 1;
}

static uint64_t hash_parts(const struct path *path, size_t first, uint64_t hash)
{
	for (size_t i = first; i < path->count; i++)
		hash = hash_but_spaces(hash, path->parts[i].word);
	return hash | 1;
}

size_t name_keys(const char *name, uint64_t keys[NAME_KEYS_MAX])
{
	struct path path;
	size_t count = 0;

	read_path(name, &path);
	keys[count++] = hash_parts(&path, 0, HASH_SEED);
	for (size_t i = 0; i < path.count; i++)
		if (path.parts[i].arguments.size)
			keys[count++] = hash_but_spaces(hash_bytes(keys[0], &i, sizeof i), path.parts[i].arguments);
	return count;
}

uint64_t name_last_key(const char *name)
{
	struct path path;

	read_path(name, &path);
	return hash_parts(&path, path.count ? path.count - 1 : 0, ~HASH_SEED);
}

struct word name_last_word(const char *name)
{
	struct word word = {name, 0}, last;
	struct path path;

	read_path(name, &path);
	/* Operators, and many names in std, are abbreviated. */
	if (!path.count || word_is(path.parts[0].word, "std") || strstr(name, "operator"))
		return word;
	last = path.parts[path.count - 1].word;
	word.text = last.text + (*last.text == '~');
	while (word.text + word.size < last.text + last.size && is_word_letter(word.text[word.size]))
		word.size++;
	if (memchr(last.text, ' ', last.size))
		word.size = 0;
	return word;
}
