/* Compiles all that the options ask of one site: the filter, what is added up, and what is shown. */
#pragma once

#include "compile/expression.h"
#include "language/column.h"
#include "query/options.h"

/* Whether hits have anything to work out. */
bool options_ask_questions(const struct options *options);

/* Whether a recording is to hold the values of any spec. */
bool options_keep_values(const struct options *options);

/* Complains of what is wrong whatever the program is. */
bool check_expressions(const struct options *options);

/*
 * The results last like nodes, but for the columns, which last until the next call. With `explains`, the objections get
 * their reasons. Complains if the question is too large.
 */
bool compile_site(const struct options *options, struct asked_site *site, bool explains, struct compiled *compiled,
		  struct objection **objections);
