/*
 * The values that expressions may take from the target of --under. A term is a name with its members and constant
 * indexes, such as req->verb. That target's sites read each term that they know at their entry, and hold it.
 */
#pragma once

#include "language/value.h"

struct under_term {
	char *text;
	const struct type *type; /* once a site of that target has known it */
	bool is_text;
	char *why;		 /* why such a site could not read it, though it knew the name; or NULL */
	bool is_known_elsewhere; /* a site of another target has the name */
	bool is_assumed;	 /* it was used before that target had been found */
	struct type *late_type;	 /* of the columns that show it as such. It is filled in when that target is found */
	size_t untyped_uses;	 /* as such, but for those columns */
};

/* They last for good. Each one's index is its column. */
extern struct under_terms {
	struct vec list;
	bool has_site;
} under_terms;

/* Returns NULL if it is new, unless it `adds` it. */
struct under_term *under_term_for(const char *text, size_t length, bool adds);

/* At a site of that target: what is to be held of a term's value, or a missing value if nothing can be. */
struct value under_term_to_hold(struct under_term *term, struct value value);

/* At any other site. A term whose type is not known yet is untyped. */
struct value under_term_value(const struct under_term *term);

/* The type for a column that shows the value, which is its own unless it is such an untyped term. */
const struct type *under_term_shown_type(const struct value *value);

/* Whether this is such an untyped term, which may turn out to be a text. If so, gives that text. */
bool under_term_may_be_text(const struct value *value, struct text *text);
