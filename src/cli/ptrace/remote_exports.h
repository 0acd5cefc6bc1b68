/* The symbols that a module of another process exports, read from its memory. */
#pragma once

#include "cli/ptrace/address_space.h"

/* Of struct remote_export, by address. It is read once, and is empty if the tables make no sense. */
const struct vec *remote_exports(const struct address_space *space, struct remote_module *module);

const struct remote_export *remote_export_named(const struct address_space *space, struct remote_module *module,
						const char *name);
