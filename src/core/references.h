/* Finds what may lead into the first bytes of a module's functions, which a patch of several instructions covers. */
#pragma once

#include "core/functions.h"

#define ENTERED_BITS 16

/* Fills function.entered throughout the module, once. Returns false if it cannot be known. */
bool references_load(struct module *module);
