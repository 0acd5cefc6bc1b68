/* Decides which sites have their returns probed, and finds the assists that those returns need. */
#pragma once

#include "cli/analysis/findings.h"
#include "cli/analysis/found_site.h"
#include "session/catalog.h"

/* Sets the site's `kind`, and refuses the site if the options need a return that it does not have. */
void choose_site_kind(const struct options *options, struct found_site *site);

/*
 * For sites that have their kinds and are sorted by address. One whose return cannot be probed safely is refused, or
 * keeps only its entry. Also tells calls from the passes of a loop that starts at an entry.
 */
bool check_site_returns(struct catalog *catalog, struct findings *findings, bool is_start);
