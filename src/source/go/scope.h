/* What Go's DWARF says of a site in Go code. `inlined` names the function whose copy starts there, or is NULL. */
#pragma once

#include "source/prototype.h"
#include "source/source_scope.h"

/* As source_scope(). */
const struct scope *go_scope(struct module *module, uintptr_t address, enum site_role role, const char *inlined);

/* As describe_function(), but the file and the line need no DWARF. */
void go_describe_function(struct module *module, uintptr_t address, const char *inlined,
			  struct function_description *description);
