/* A calling convention other than C's, which a site's specs and its argN follow: that of Go. */
#pragma once

#include "language/value.h"

struct convention {
	/* Gives each a location by its type. The parameters may be only the first few. */
	void (*place)(const struct convention *convention, struct variable *parameters, size_t count,
		      struct variable *result);

	/*
	 * The integer of that number, and after it the next, which may be a string's length. With `wants_type` it gets
	 * one that shows it rightly, as far as that can be told with no debug information; so does the result.
	 */
	struct value (*argument)(const struct convention *convention, unsigned number, bool wants_type);
	struct value (*first_result)(const struct convention *convention);
};
