/* Adds modules to the list, under the names that people know them by, and frees them. */
#pragma once

#include "core/modules/module.h"

/* Appends a copy of `shape`, which has its bias, extent and program headers. */
struct module *module_add(struct module *shape, const char *loaded_as, const char *path);
void module_free(struct module *module);
