/* The ways in which people write the name of a Go function. */
#pragma once

#include <stdbool.h>

#include "core/modules/demangle.h"

/*
 * `written` may leave out a generic function's type arguments, and have dots where the symbol has %2e. With `loosely`
 * it may also leave out the start of the package's path, and the brackets and the star of a receiver.
 */
bool go_name_means(const char *written, const char *name, bool loosely);

/* The bracket that opens them, or NULL if the function is not generic. */
const char *go_type_arguments(const char *name);

/* With "[...]" for the type arguments, as a traceback has it. Returns `name` or `room`. */
const char *go_generic_name(const char *name, char room[NAME_MAX_SIZE]);
