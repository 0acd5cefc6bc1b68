/* The types that Go has built in, whether DWARF or a spec names them. */
#pragma once

#include "language/type.h"

/* int, uint, bool, string, bytes, slice, any and error, which stands for any interface with methods; or NULL. */
const struct type *go_type_named(const char *name);

/*
 * A struct of a function's results, which need only their types. One with no name is called r0, r1 and so on, or with
 * `may_be_err` a last error err. Returns NULL if memory is out.
 */
const struct type *type_of_results(const struct member *results, size_t count, bool may_be_err);
