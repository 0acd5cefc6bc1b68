/* Finds the copies of a source function: those that are called, and those that were inlined. */
#pragma once

#include "source/copies/copy.h"

/* Appends them. `name` is as a target gives it, and no glob. With `abridged`, name_may_mean() decides. */
void find_function_copies(struct module *module, const char *name, bool abridged, struct copies *copies);
