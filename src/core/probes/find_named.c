#include "core/probes/find_named.h"

#include "core/resolve/resolve.h"

int find_named(const char *const *targets, size_t count, struct places *places)
{
	int error = 0;

	for (size_t i = 0; !error && i < count; i++) {
		struct match match;

		error = resolve_one(targets[i], &match);
		if (!error)
			error = places_add(places,
					   (struct place){
						   .address = match.address,
						   .module = match.module,
						   .name = targets[i],
						   .refusal = match.refusal,
						   .entry = match.entry,
						   .inset = match.inset,
					   },
					   NULL, NULL);
	}
	return error;
}
