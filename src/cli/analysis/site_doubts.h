/* Finds the sites that can be probed as asked, but whose results may be wrong. */
#pragma once

#include "cli/processes/process_modules.h"
#include "session/catalog.h"

/*
 * For the process whose modules are linked, with the sites that have just been found and checked there. A doubt goes
 * to its site's row, unless that has one. One that a later module casts on an older target goes to the catalog.
 */
void find_site_doubts(struct catalog *catalog, const struct process_modules *process, struct vec *sites, bool is_start);
