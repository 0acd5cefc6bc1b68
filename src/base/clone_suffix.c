#include "base/clone_suffix.h"

#include "base/util.h"

static const struct suffix {
	const char *text;
	enum clone_kind kind;
} suffixes[] = {
	{".llvm", CLONE_RENAMED},    {".lto_priv", CLONE_RENAMED},  {".__uniq", CLONE_RENAMED},
	{".isra", CLONE_CHANGED},    {".constprop", CLONE_CHANGED}, {".specialized", CLONE_CHANGED},
	{".argelim", CLONE_CHANGED}, {".argprom", CLONE_CHANGED},   {".part", CLONE_PIECE},
	{".cold", CLONE_OTHER},	     {".localalias", CLONE_OTHER},
};

static bool is_hex_digit(char letter)
{
	return (letter >= '0' && letter <= '9') || ((letter | ' ') >= 'a' && (letter | ' ') <= 'f');
}

/* Rust has dots inside its names, but never a word and a number between them. */
static enum clone_kind suffix_at(const char *dot)
{
	for (const struct suffix *suffix = suffixes; suffix < suffixes + COUNT_OF(suffixes); suffix++) {
		const char *rest =
			dot[1] == suffix->text[1] && starts_with(dot, suffix->text) ? dot + strlen(suffix->text) : NULL;

		if (rest && (!*rest || (*rest == '.' && (is_hex_digit(rest[1]) || starts_with(rest, ".arg")))))
			return suffix->kind;
	}
	return CLONE_NONE;
}

enum clone_kind clone_kind(const char *name, size_t *stem)
{
	enum clone_kind kind = CLONE_NONE;
	const char *first = NULL;

	for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
		enum clone_kind here = dot == name ? CLONE_NONE : suffix_at(dot);

		first = first || !here ? first : dot;
		kind = MAX(kind, here);
	}
	if (stem)
		*stem = first ? (size_t)(first - name) : strlen(name);
	return kind;
}

size_t clone_identity_length(const char *name)
{
	const char *dot = name;

	while ((dot = strchr(dot + 1, '.')) && suffix_at(dot) <= CLONE_RENAMED && !starts_with(dot, ".llvm."))
		;
	return dot ? (size_t)(dot - name) : strlen(name);
}
