/* What DWARF lets an expression name at one place in the code. */
#pragma once

#include "core/modules/module.h"
#include "language/scope.h"

enum site_role {
	ROLE_ENTRY,	    /* of a real function */
	ROLE_INLINED_ENTRY, /* of an inlined copy */
	ROLE_INSTRUCTION,   /* any other, such as a line's first */
};

/*
 * Returns NULL if DWARF describes no values there. `die_offset` names the inlined copy or the function that is meant,
 * since several can share an address. With 0, an entry is the real function's and an instruction the innermost's.
 */
const struct scope *source_scope(struct module *module, uintptr_t address, enum site_role role, uint64_t die_offset);
