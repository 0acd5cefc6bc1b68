/* Resolves a target with the help of DWARF: a function's name to all of its copies, and a line to all of its. */
#pragma once

#include "base/target_syntax.h"
#include "cli/analysis/found_site.h"
#include "session/catalog.h"

/* Like resolve_target(), but appends struct found_site. */
int resolve_by_source(const struct target *target, uint64_t since, struct vec *sites, bool *bound);

/* Like fail_no_match(). */
int fail_no_source_match(const struct target *target, bool suggests);

/* The name of the site's row, in a buffer that the next call may reuse. */
const char *site_row_name(const struct found_site *site);

/* Like catalog_admit(), which it gives the site's row. */
int admit_site(struct catalog *catalog, const struct found_site *site, uint64_t build);
