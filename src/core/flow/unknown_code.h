/*
 * What leads into unknown code, which no symbol's size and no unwind table covers. A stripped library that was built
 * without unwind tables, as musl is, has such code between its exported functions.
 */
#pragma once

#include "core/modules/functions.h"

/* Such a function is only taken to reach as far as the next, so all but its start counts as unknown code. */
static inline bool has_guessed_end(const struct function *function)
{
	return function->flags & FUNCTION_UNSIZED && !function->fde;
}

bool is_unknown_code(const struct module *module, uintptr_t address);

/* The code from the address to the start of the next function, or to the end of all code. */
struct code_view code_up_to_next_function(const struct module *module, uintptr_t address);

struct reference {
	uintptr_t target;
	uintptr_t source; /* of a branch; 0 for a call, or where the address is taken */
};

/* Reads the whole module, once, for unknown_code.references. Returns false if it is too large, or memory is out. */
bool unknown_code_load(struct module *module);

/* After that: whether anything leads to this address, and whether it shows that a function starts there. */
bool is_referred_to(const struct module *module, uintptr_t address);
bool starts_unknown_function(const struct module *module, uintptr_t address);
