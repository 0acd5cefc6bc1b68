/*
 * Demangles with libiberty, linked in statically. Without it, C++ names still work in a program that loads libstdc++.
 */
#include <stdlib.h>

#include "base/util.h"
#include "core/symbols.h"

static char text[NAME_MAX_SIZE];
static size_t length;

static void append(const char *part, size_t size, void *unused)
{
	(void)unused;
	if (length + size < sizeof text)
		memcpy(text + length, part, size);
	length += size;
}

#ifdef HAVE_LIBIBERTY
#include <libiberty/demangle.h>

static bool run_demangler(const char *name)
{
	if (rust_demangle_callback(name, 0, append, NULL))
		return true;
	length = 0;
	return cplus_demangle_v3_callback(name, 0, append, NULL);
}
#else
/* Where the parameter list starts: at the bracket that matches the last one. */
static size_t before_parameters(const char *full)
{
	const char *at = strrchr(full, ')');

	for (int depth = 0; at && at > full; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return at - full;
	}
	return strlen(full);
}

/* A template's instance starts with its return type. */
static void append_name(const char *full, size_t end)
{
	size_t start = 0;
	int depth = 0;

	for (size_t at = 0; end && full[end - 1] == '>' && at < end && !starts_with(full + at, "operator"); at++) {
		depth += (full[at] == '<' || full[at] == '(') - (full[at] == '>' || full[at] == ')');
		start = !depth && full[at] == ' ' ? at + 1 : start;
	}
	append(full + start, end - start, NULL);
}

static bool run_demangler(const char *name)
{
	uintptr_t found = 0;
	char *full = NULL;

	for (struct module *module = modules; module && !found; module = module->next)
		if (starts_with(module->name, "libstdc++.") || starts_with(module->name, "libc++abi."))
			found = module->is_offline ? 0 : symbol_export(module, "__cxa_demangle");
	if (found)
		full = ((char *(*)(const char *, char *, size_t *, int *))found)(name, NULL, NULL, NULL);
	if (full)
		append_name(full, before_parameters(full));
	free(full);
	return length;
}
#endif

const char *demangle(const char *name)
{
	const char *clone = strrchr(name, 'E');
	char *tag, *end;

	length = 0;
	if (!is_mangled(name) || !run_demangler(name))
		return name;
	/* A compiler's clone keeps its suffix, as in C. Rust has dots inside its names, and after them only LLVM's. */
	clone = strchr(clone ? clone : name, '.');
	if (clone && !starts_with(clone, ".llvm."))
		append(clone, strlen(clone), NULL);
	if (length >= sizeof text)
		return name;
	text[length] = 0;
	while ((tag = strstr(text, "[abi:")) && (end = strchr(tag, ']')))
		memmove(tag, end + 1, strlen(end));
	return text;
}
