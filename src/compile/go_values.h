/* The arguments and results at a site in Go code, which has a convention. */
#pragma once

#include "compile/site.h"

/* What a type of a spec or a cast means at a site: in Go, str is a string with a length. */
const struct type *type_at_site(const struct asked_site *site, const struct type *type);

/* For a field of the spec that takes the next argument. */
struct value go_positional_value(struct asked_site *site, const struct field *field);

/* argN. With `wants_type`, it is the parameter that starts there, if that is known. */
struct value go_argument_value(struct asked_site *site, unsigned number, bool wants_type);

/* Several results are one struct, and no result is void. */
struct value go_results_value(struct asked_site *site);

/* retval is the first. Each has its own name too, and r0, r1 and so on. */
bool go_find_result(struct asked_site *site, const char *name, struct value *found);
