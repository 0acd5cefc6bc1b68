/* Finds the function that a clone or a thunk was made from. */
#pragma once

#include "base/clone_suffix.h"
#include "core/modules/symbols.h"

/*
 * The symbol that stands for all copies of the same source function: the function itself, or failing that its first
 * clone. Static functions of one name are told apart by the source file that they are listed under.
 */
uint32_t clone_origin(struct module *module, uint32_t symbol);

bool is_thunk(const char *symbol);
bool is_thunk_for(const char *symbol, const char *function); /* whose symbol starts with "_Z" */

/*
 * A virtual call may come through a thunk, which adjusts `this`. Most pass the call on to their function, and for those
 * this gives 0. But the compiler may inline the function, and then the thunk is a copy of it: this gives the function's
 * clone_origin(), or the thunk itself if nothing else is left. The module's functions must be loaded.
 */
uint32_t thunk_origin(struct module *module, struct symbol thunk);
