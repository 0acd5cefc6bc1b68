/* The functions whose numbers may be wrong, as reports and recordings list them. */
#pragma once

#include "formats/writer.h"

struct doubted {
	const char *module, *name, *reason;
};

/* Both take a list of struct doubted. The first adds a member to an object, unless the list is empty. */
void doubts_json(const struct vec *list, struct out *out);
void doubts_text(const struct vec *list, struct out *out, const char *lists_all);
