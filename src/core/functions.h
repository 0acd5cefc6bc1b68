/* A module's functions by address, from its symbols and unwind tables together, and what reading their code shows. */
#pragma once

#include "core/module.h"

/* These go with enum function_fact in `flags`. */
enum function_flag {
	FUNCTION_SCANNED = 1 << 4,    /* the facts are known */
	FUNCTION_FRAGMENT = 1 << 5,   /* a split-off cold part or a PLT: code, but no function */
	FUNCTION_NOT_CALLED = 1 << 6, /* its unwind table says that no call leads here */
	FUNCTION_UNSIZED = 1 << 7,    /* taken to reach as far as the next */
	FUNCTION_NESTED = 1 << 8,     /* another runs on past its end */
	FUNCTION_GAP_KNOWN = 1 << 9,
	FUNCTION_GAP_DEAD = 1 << 10,
};

struct function {
	uint32_t start; /* from module->low, like `fde` */
	uint32_t size;
	uint32_t fde;	 /* or 0 */
	uint32_t symbol; /* its plainest name, or 0 */
	uint16_t flags;
	uint16_t entered; /* bit n: something may lead to byte n; see references.h */
};

/* Opens the module and fills module->functions, sorted by address. */
int functions_load(struct module *module);

/* The last function that starts at or below the address, and the innermost that holds it; or NULL. */
struct function *function_before(const struct module *module, uintptr_t address);
struct function *function_at(const struct module *module, uintptr_t address);

struct code_view function_code(const struct module *module, const struct function *function);

/* Returns the function's flags, facts included. With `visit`, also reports the jumps that leave it. */
unsigned function_scan(const struct module *module, struct function *function, jump_visitor *visit, void *context);

/* How many bytes after the function are filler that never runs. */
size_t function_dead_after(const struct module *module, struct function *function);

static inline uintptr_t function_start(const struct module *module, const struct function *function)
{
	return module->low + function->start;
}

static inline uintptr_t function_end(const struct module *module, const struct function *function)
{
	return function_start(module, function) + function->size;
}

static inline struct function *function_next(const struct module *module, struct function *function)
{
	return (char *)(function + 1) < (char *)module->functions.data + module->functions.size ? function + 1 : NULL;
}
