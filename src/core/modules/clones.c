#include "core/modules/clones.h"

#include "base/util.h"
#include "core/modules/demangle.h"

/* An inline C++ function is one function, however many files have made a clone of it. */
static bool has_one_definition(const char *name)
{
	return is_mangled(name) && !starts_with(name, "_ZL") && !strstr(name, "_GLOBAL__N");
}

enum claim { NO_CLAIM, AS_CLONE, AS_GLOBAL, AS_NEIGHBOUR };

static enum claim claim_of(const struct module *module, struct symbol clone, struct symbol other)
{
	size_t length = clone_identity_length(clone.name);
	enum clone_kind kind;
	bool is_near;

	if (strncmp(clone.name, other.name, length) != 0 || clone_identity_length(other.name) != length ||
	    !symbol_is_function(module, other))
		return NO_CLAIM;
	kind = clone_kind(other.name, NULL);
	if (kind > CLONE_CHANGED)
		return NO_CLAIM;
	is_near = symbols_share_file(module, clone.number, other.number);
	if (kind == CLONE_CHANGED)
		return is_near || other.number == clone.number || has_one_definition(clone.name) ? AS_CLONE : NO_CLAIM;
	if (is_near)
		return AS_NEIGHBOUR;
	return has_one_definition(clone.name) || !symbol_is_static(module, other) ? AS_GLOBAL : NO_CLAIM;
}

uint32_t clone_origin(struct module *module, uint32_t symbol)
{
	struct symbol clone = symbol_get(module, symbol);
	enum clone_kind kind = clone_kind(clone.name, NULL);
	enum claim best = NO_CLAIM;

	if (kind != CLONE_CHANGED && kind != CLONE_PIECE)
		return symbol;
	for (uint32_t number = 0; (number = symbol_find_kin(module, clone.name, number));) {
		enum claim claim = claim_of(module, clone, symbol_get(module, number));

		if (claim > best) {
			best = claim;
			symbol = number;
		}
	}
	return symbol;
}
