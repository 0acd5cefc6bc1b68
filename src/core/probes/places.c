#include "core/probes/places.h"

int places_add(struct places *places, struct place place, const char *name, const struct marker *marker)
{
	place.name_at = places->names.size;
	if (!vec_append(&places->list, &place, sizeof place) ||
	    (!place.name && !vec_append(&places->names, name, strlen(name) + 1)) ||
	    (marker && !vec_append(&places->markers, marker, sizeof *marker)))
		return out_of_memory();
	return 0;
}

int places_add_assist(struct places *places, struct place place, const struct assist *assist)
{
	place.name = "";
	return vec_append(&places->assists, assist, sizeof *assist) ? places_add(places, place, NULL, NULL)
								    : out_of_memory();
}

void places_free(struct places *places)
{
	vec_free(&places->list);
	vec_free(&places->names);
	vec_free(&places->markers);
	vec_free(&places->assists);
}
