/* Disassembles what a site moves and its detour, for list --code. */
#pragma once

#include "cli/analysis/found_site.h"
#include "core/hit/assist.h"
#include "core/patch/build_detour.h"
#include "session/catalog.h"

/* Gives a function of the catalog its `displaced` and `detour`. The code is untrusted. */
void note_site_code(struct catalog *catalog, uint32_t function, const struct site_code *code);

/* Notes the prototype and source line of the site's function, and adds what can be named at the site. */
void note_site_source(struct catalog *catalog, const struct found_site *site);

/* Notes how a function's returns would be seen, in a process that has this need. */
void note_site_returns(struct catalog *catalog, const struct found_site *site, enum exit_need everywhere);
