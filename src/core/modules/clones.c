#include "core/modules/clones.h"

#include <stdio.h>

#include "base/util.h"
#include "core/modules/demangle.h"
#include "core/modules/dynamic.h"
#include "core/modules/functions.h"

#define STUB_BYTES_MAX 32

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

bool is_thunk(const char *symbol)
{
	return starts_with(symbol, "_ZT") && symbol[3] && strchr("hvc", symbol[3]);
}

/* An adjustment is hOFFSET_ or vOFFSET_OFFSET_. */
static const char *past_adjustment(const char *at)
{
	for (int offsets = *at == 'v' ? 2 : 1; offsets && strchr(at, '_'); offsets--)
		at = strchr(at, '_') + 1;
	return at;
}

/* What follows "_Z" in the symbol of a function, or of the function that a thunk is for. */
static const char *encoding_of(const char *symbol)
{
	if (!is_thunk(symbol))
		return symbol + strlen("_Z");
	if (starts_with(symbol, "_ZTc"))
		return past_adjustment(past_adjustment(symbol + strlen("_ZTc")));
	return past_adjustment(symbol + strlen("_ZT"));
}

/* clang has the destructor for base classes, D2, stand in for the complete one, D1, if they do the same. */
static bool ends_as_destructor(const char *encoding, size_t length)
{
	const char *end = encoding + length - MIN(length, strlen("D1Ev"));

	return starts_with(end, "D1Ev") || starts_with(end, "D2Ev");
}

/* Whether this is the function, a whole copy of it, or another of its thunks. */
static bool has_encoding(const char *symbol, const char *encoding)
{
	size_t length = strcspn(encoding, ".");

	if (!symbol || !starts_with(symbol, "_Z") || clone_kind(symbol, NULL) > CLONE_CHANGED ||
	    strcspn(encoding_of(symbol), ".") != length)
		return false;
	if (ends_as_destructor(encoding, length) && ends_as_destructor(encoding_of(symbol), length))
		length -= strlen("D1Ev");
	return memcmp(encoding_of(symbol), encoding, length) == 0;
}

bool is_thunk_for(const char *symbol, const char *function)
{
	return is_thunk(symbol) && strcmp(encoding_of(symbol), encoding_of(function)) == 0;
}

/* What the code of a thunk, or of its function, leads to. */
struct scan {
	struct module *module;
	const struct function *code;
	uintptr_t entry;
	const char *encoding;
	bool passes_on;		/* to other code that has_encoding() */
	bool branches_first;	/* within itself, before that */
	bool restarts;		/* at its own entry */
	bool calls_unread_stub; /* one whose word depends on its caller's registers */
};

static void note_mention(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct scan *scan = context;
	struct module *module = scan->module;
	struct code_view code = module_text(module, target, STUB_BYTES_MAX);
	uintptr_t slot = taken ? target : arch_import_slot(code);
	const struct function *callee = taken ? NULL : function_at(module, target);

	(void)source;
	if (callee == scan->code) {
		scan->restarts |= target <= scan->entry;
		scan->branches_first |= !scan->passes_on && !scan->calls_unread_stub;
		return;
	}
	scan->calls_unread_stub |= !slot && arch_is_plt(code);
	scan->passes_on |= slot && has_encoding(dynamic_import_at(module, slot), scan->encoding);
	for (uint32_t number = 0;
	     callee && (number = function_symbol_next(module, function_start(module, callee), number));)
		scan->passes_on |= has_encoding(symbol_get(module, number).name, scan->encoding);
}

/* `name` is the symbol of the function itself. */
static struct scan scan_symbol(struct module *module, struct symbol symbol, const char *name)
{
	struct scan scan = {module, function_at(module, module->bias + symbol.elf->st_value),
			    .encoding = encoding_of(name)};
	struct code_view code;
	uint8_t kind;

	if (!scan.code)
		return scan;
	code = function_code(module, scan.code);
	scan.entry = code.address + arch_entry_offset(code, symbol.elf, &kind);
	arch_scan_mentions(code, note_mention, &scan);
	scan.passes_on |= scan.calls_unread_stub && dynamic_has_stub(module, name);
	return scan;
}

static bool is_recursive(struct module *module, uint32_t function, const char *name)
{
	struct scan scan = scan_symbol(module, symbol_get(module, function), name);

	return scan.restarts || scan.passes_on;
}

/* Returns 0 if neither it nor a clone is left. */
static uint32_t function_named(struct module *module, const char *name)
{
	const char *encoding = encoding_of(name);

	for (uint32_t number = 0; (number = symbol_find_kin(module, name, number));) {
		struct symbol symbol = symbol_get(module, number);

		if (!is_thunk(symbol.name) && has_encoding(symbol.name, encoding) && symbol_is_function(module, symbol))
			return clone_origin(module, number);
	}
	return 0;
}

uint32_t thunk_origin(struct module *module, struct symbol thunk)
{
	char name[4 * NAME_MAX_SIZE];
	uint32_t function;
	struct scan scan;

	snprintf(name, sizeof name, "_Z%s", encoding_of(thunk.name));
	scan = scan_symbol(module, thunk, name);
	if (!scan.code || (scan.passes_on && !scan.branches_first))
		return 0;
	function = function_named(module, name);
	/* A copy of a recursive function calls it too, but only after a test. A sanitizer puts tests in any thunk. */
	if (scan.passes_on)
		return function && is_recursive(module, function, name) ? function : 0;
	return function ? function : thunk.number;
}
