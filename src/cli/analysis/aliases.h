/* Finds the other names of the functions in a session, whose calls cannot be told from theirs. */
#pragma once

#include "session/catalog.h"

/* Appends to `aliases` those of these struct found_site. That may need the choices of more IFUNCs. */
bool aliases_find(const struct vec *sites, struct vec *aliases);

/* Notes them in the catalog, once it has the sites. */
void aliases_note(struct catalog *catalog, const struct vec *sites, struct vec *aliases);
