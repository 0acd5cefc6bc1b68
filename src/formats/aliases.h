/* Shows the other names of a function, whose calls are among its own. `aliases` has a line for each, or is NULL. */
#pragma once

#include "formats/writer.h"

/* Writes `"aliases":[...]` after a comma, if it has any. */
void aliases_json(struct out *out, const char *aliases);

/* Text leaves out a name that only adds "64", as open64 does. */
bool has_aliases_for_text(const char *aliases, const char *name);
void aliases_text(struct out *out, const char *aliases, const char *name);

/* Those, if any, as " (also memmove)". */
void aliases_after_name(struct out *out, const char *aliases, const char *name);
