/* Finds the copies of a Go function or line by Go's own table, which a stripped program has too. */
#pragma once

#include "base/target_syntax.h"
#include "source/copies/copy.h"

/* As find_function_copies() and find_line_copies(). The module must be open. */
void find_go_function_copies(struct module *module, const char *name, bool loosely, struct copies *copies);
void find_go_line_copies(struct module *module, const char *file, unsigned line, struct copies *copies);

/* One copy of each function that fits the glob, and has no code but its inlined copies. */
void find_go_only_inlined(struct module *module, struct pattern glob, struct copies *copies);

/* Whether any copy of the function of this name lies inside another. */
bool go_function_is_inlined(const struct module *module, const char *name);

/* False for a build with -gcflags=all=-l. */
bool go_has_inlined(const struct module *module);

/* Sets the name and the identity that all instances of a generic function share. */
bool go_name_copy(const char *name, struct copy *copy);
