/* Turns the symbols of C++ and Rust into the names that people write, with libiberty. */
#pragma once

#include <stdbool.h>

#define NAME_MAX_SIZE 2048 /* longer demangled names stay mangled */

static inline bool is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* A function's name in the source: with no parameters, hash or clone's suffix. The next call may reuse the buffer. */
const char *demangle_source(const char *name);

/* A C++ function's parameters, as in "(int) const" or "(void)", in that same buffer; for any other, "". */
const char *demangle_parameters(const char *name);
