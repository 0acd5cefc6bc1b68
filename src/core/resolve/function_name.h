/* The names under which a symbol is shown. Each is accepted back as a target. */
#pragma once

#include "core/modules/module.h"

enum name_form {
	AS_SYMBOL, /* a clone has its suffix */
	AS_SOURCE, /* it has the name of the function that it is a copy of */
};

/*
 * Where the module asks for it, an overloaded function has its parameters. The result is the symbol's own string, or
 * lies in a buffer that the next call reuses.
 */
const char *function_name(struct module *module, uint32_t symbol, enum name_form form);

/* The same, with the parameters in any case, and as the demangler writes them. */
const char *function_signature(const char *symbol, enum name_form form);
