/* The parameters and results of libc's and libm's functions, as the headers declare them. No debug file is needed. */
#pragma once

#include "core/modules/module.h"
#include "language/scope.h"

/* For the entry of the function that is shown under this name. Returns NULL if it is not one of those. */
const struct scope *libc_scope(const struct module *module, const char *name);

bool libc_declares(const char *name);
