/* Where Go's calling conventions put a function's parameters and results. */
#pragma once

#include "core/modules/module.h"
#include "language/convention.h"

struct go_call {
	struct convention convention; /* first, for its functions */
	struct module *module;
	struct go_function function;
	enum go_abi { GO_ABI_UNKNOWN, GO_ABI_REGISTERS, GO_ABI_STACK } abi;
	int dictionary; /* which parameter is the hidden one of a generic function, or -1 */
};

/* Returns NULL outside Go code. It lasts as long as nodes do. */
const struct go_call *go_call_at(struct module *module, uintptr_t address);

/* As the convention's `place`. Returns whether these are all of the function's parameters, as far as its table tells.
 */
bool go_place_call(const struct go_call *call, struct variable *parameters, size_t count, struct variable *result);
