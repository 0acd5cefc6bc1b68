#include "core/modules/demangle.h"

#include <libiberty/demangle.h>

#include "base/clone_suffix.h"
#include "base/source_name.h"
#include "base/util.h"

static char text[NAME_MAX_SIZE];
static size_t length;

static void append(const char *part, size_t size, void *unused)
{
	(void)unused;
	if (length + size < sizeof text)
		memcpy(text + length, part, size);
	length += size;
}

static void drop_abi_tags(void)
{
	for (char *tag; (tag = strstr(text, "[abi:"));) {
		const char *end = strchr(tag, ']');

		if (!end)
			return;
		memmove(tag, end + 1, strlen(end));
	}
}

/* Returns the name without a clone's suffix, or NULL if that is too long. */
static const char *stem_of(const char *name)
{
	static char stem[4 * NAME_MAX_SIZE];
	size_t size;

	if (!clone_kind(name, &size))
		return name;
	if (size >= sizeof stem)
		return NULL;
	stem[size] = 0;
	return memcpy(stem, name, size);
}

static bool finish(bool is_demangled)
{
	if (!is_demangled || length >= sizeof text)
		return false;
	text[length] = 0;
	drop_abi_tags();
	return true;
}

static bool as_rust(const char *name)
{
	length = 0;
	/* The older form ends in a hash. */
	return (name[1] == 'R' || strstr(name, "17h")) && finish(rust_demangle_callback(name, 0, append, NULL));
}

static bool as_cxx(const char *name, int options)
{
	length = 0;
	return finish(cplus_demangle_v3_callback(name, options, append, NULL));
}

const char *demangle_source(const char *name)
{
	const char *stem = stem_of(name);

	if (!stem)
		return name;
	if (!is_mangled(stem) || !(as_rust(stem) || as_cxx(stem, 0)))
		return stem;
	/* The demangler always gives a thunk its function's parameters. */
	if (past_thunk_words(text) != text && name_parameters(text))
		*(char *)name_parameters(text) = 0;
	return text;
}

const char *demangle_parameters(const char *name)
{
	const char *stem = stem_of(name);
	char *list = stem && is_mangled(stem) && !as_rust(stem) && as_cxx(stem, DMGL_PARAMS | DMGL_RET_DROP)
			     ? (char *)name_parameters(text)
			     : NULL;

	if (!list || !starts_with(list, "()"))
		return list ? list : "";
	/* Empty brackets are a spec. */
	if (strlen(text) + strlen("void") >= sizeof text)
		return "";
	memmove(list + strlen("(void"), list + 1, strlen(list));
	return memcpy(list, "(void", strlen("(void"));
}
