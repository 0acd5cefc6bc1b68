/* Finds the function that a clone was made from. */
#pragma once

#include "base/clone_suffix.h"
#include "core/modules/symbols.h"

/*
 * The symbol that stands for all copies of the same source function: the function itself, or failing that its first
 * clone. Static functions of one name are told apart by the source file that they are listed under.
 */
uint32_t clone_origin(struct module *module, uint32_t symbol);
