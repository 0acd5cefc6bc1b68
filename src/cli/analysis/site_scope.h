/* What can be named at a site: from a marker's note, libc's prototypes, or debug information. */
#pragma once

#include "cli/analysis/found_site.h"
#include "language/scope.h"

/* Returns NULL if nothing is known. */
const struct scope *find_site_scope(const struct found_site *site);

/* Why a marker's scope lacks an argument that the program could be made to give, or NULL. */
const char *marker_doubt(const struct match *match);
