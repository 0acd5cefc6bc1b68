#include "core/resolve/function_name.h"

#include "base/util.h"
#include "core/modules/clones.h"
#include "core/modules/name_search.h"

#define SUFFIX_MAX 200

static char text[2 * NAME_MAX_SIZE];

static size_t add_text(size_t length, const char *more, size_t most)
{
	size_t size = strnlen(more, MIN(most, sizeof text - length - 1));

	memcpy(text + length, more, size);
	text[length + size] = 0;
	return length + size;
}

static const char *write_name(const char *symbol, const char *source, enum name_form form, bool with_parameters)
{
	size_t stem, length = add_text(0, source, NAME_MAX_SIZE);

	if (length == NAME_MAX_SIZE)
		return symbol;
	if (with_parameters && !name_parameters(text))
		length = add_text(length, demangle_parameters(symbol), NAME_MAX_SIZE);
	if (form == AS_SYMBOL && clone_kind(symbol, &stem) &&
	    !(is_mangled(symbol) && starts_with(symbol + stem, ".llvm.")))
		add_text(length, symbol + stem, SUFFIX_MAX);
	return text;
}

const char *function_signature(const char *symbol, enum name_form form)
{
	return write_name(symbol, demangle_source(symbol), form, true);
}

const char *function_name(struct module *module, uint32_t symbol, enum name_form form)
{
	const char *raw = symbol_get(module, symbol).name, *name;
	bool with_parameters;
	char *bracket;

	if (!is_mangled(raw) && (form == AS_SYMBOL || !clone_kind(raw, NULL)))
		return raw;
	with_parameters = module->shows_overloads && is_overloaded(module, symbol);
	name = write_name(raw, source_name_of(module, symbol), form, with_parameters);
	bracket = name == text ? (char *)name_parameters(text) : NULL;
	/* draw(point) would be read as a spec. */
	if (bracket && !opens_parameters(text, bracket) && strlen(text) + 1 < sizeof text) {
		memmove(bracket + 1, bracket, strlen(bracket) + 1);
		*bracket = '\\';
	}
	return name;
}
