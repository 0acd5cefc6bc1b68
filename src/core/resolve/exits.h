/* Finds the instructions at which a call of a function ends: its returns, and its tail calls. */
#pragma once

#include "arch/exits.h"
#include "core/resolve/match.h"

/*
 * Fills `exits` with a struct code_exit for each, also in its cold parts and in unknown code that only it
 * jumps to. A direct jump is listed only if it leads to the entry of a function, which may be this one, or to a
 * linker's stub. A jump through a table is never listed.
 * Returns NULL, or why they cannot all be found.
 */
const char *exits_find(struct module *module, struct function *function, struct vec *exits);

/* The function that is called by a jump to this address, or NULL. */
struct function *function_entered_at(struct module *module, uintptr_t address);

/* If a linker's stub lies at this address, the word that it jumps through; else 0. */
uintptr_t import_slot_at(const struct module *module, uintptr_t address);
