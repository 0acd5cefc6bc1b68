/* Makes the clones of a function count as that function, wherever that gives right answers. */
#pragma once

#include "cli/analysis/found_site.h"
#include "query/options.h"

/* Sets the rows of the struct found_site that have none yet, and drops those that would count a call twice. */
bool join_clones(const struct options *options, struct vec *sites);

/* The spec that holds at a site: only DWARF tells whether a clone has a result. It lasts until the next call. */
const struct spec *spec_at_site(const struct options *options, const struct found_site *site);
