/* The places that a probe is to have. The library finds them by its target, and the agent is told them by `probe`. */
#pragma once

#include "core/hit/assist.h"
#include "core/hit/usdt_args.h"
#include "core/modules/module.h"
#include "core/process/error.h"

struct place {
	uintptr_t address;     /* of the instruction to patch */
	struct module *module; /* NULL in generated code */
	const char *name;      /* one that lasts as long as the module, or NULL for the copy at `name_at` */
	void *data;
	struct refusal refusal;
	uint32_t name_at, counter;
	uint8_t entry, inset;	/* as in struct match */
	bool skips_loop;	/* as in struct hook */
	bool counts_passes;	/* the same */
	bool passes_by_pointer; /* the same */
};

/* Those of one module come together. Either all have a marker, or none; and so with assists. */
struct places {
	struct vec list, names, markers, assists;
};

/* `name` is copied if the place has none. `marker` may be NULL. */
int places_add(struct places *places, struct place place, const char *name, const struct marker *marker);
int places_add_assist(struct places *places, struct place place, const struct assist *assist);
void places_free(struct places *places);
