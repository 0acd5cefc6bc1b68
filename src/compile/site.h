/* What a question is compiled for. */
#pragma once

#include "language/convention.h"
#include "query/value_spec.h"

struct asked_site {
	const struct spec *spec;

	/* Finds what is known of the site's names, at first need. It, or what it returns, may be NULL. */
	const struct scope *(*find_scope)(const struct asked_site *site);
	const void *context;

	bool is_marker;	     /* its scope has all of its arguments, of every kind, in order */
	bool has_own_layout; /* an inlined copy, a clone or a line: the arguments are not where a call puts them */
	bool is_inside;	     /* it is not at a function's entry, so no return address is at hand */
	bool is_inlined;     /* it starts an inlined copy */

	const struct convention *convention; /* NULL for C's */

	bool is_trial; /* its question will not be used */

	const struct scope *scope;
	bool knows_scope;
};

/* Never NULL. */
const struct scope *scope_of(struct asked_site *site);
