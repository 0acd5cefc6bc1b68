#include "formats/doubts.h"

#define DOUBTS_SHOWN 10

void doubts_json(const struct vec *list, struct out *out)
{
	VEC_EACH(list, const struct doubted, entry) {
		out_text(out, entry == list->data ? ",\"inexact\":[{" : ",{");
		out_json_names(out, entry->module, entry->name);
		out_text(out, ",\"reason\":\"");
		out_name(out, AS_JSON, entry->reason);
		out_text(out, "\"}");
	}
	if (list->size)
		out_text(out, "]");
}

void doubts_text(const struct vec *list, struct out *out, const char *lists_all)
{
	size_t count = VEC_COUNT(list, struct doubted);

	for (size_t i = 0; i < count && i < DOUBTS_SHOWN; i++) {
		const struct doubted *entry = VEC_AT(list, const struct doubted, i);

		out_text(out, "probe: ");
		out_function(out, entry->module, entry->name);
		out_text(out, " may be inexact: ");
		out_name(out, AS_TEXT, entry->reason);
		out_text(out, "\n");
	}
	if (count > DOUBTS_SHOWN)
		out_printf(out, "probe: so may %zu more, which %s lists\n", count - DOUBTS_SHOWN, lists_all);
}
