/* Plans one site and builds its code, without touching the site itself. */
#pragma once

#include "core/patch/site_needs.h"
#include "core/patch/surroundings.h"
#include "core/patch/write_text.h"

struct build {
	struct patch patch;
	struct detour *detour;
	struct refusal refusal;
	bool has_window;
	bool is_go; /* so that a trap comes to the agent's stand-in for Go's signal handler */
	uint8_t method;
};

struct staging {
	struct edits fresh; /* code that nothing leads to yet */
	struct edits hops;  /* hops that threads may be on */
};

struct build build_site(struct surroundings *around, const struct site_needs *needs, struct staging *staging);

/* What a site's own branch would move, and its detour as if that lay at `detour_address`. */
struct site_code {
	uint64_t address, detour_address;
	uint16_t displaced_size, detour_size;
	uint16_t literals[DETOUR_LITERALS]; /* as in struct detour_layout */
	uint8_t displaced[PLAN_BYTES], detour[DETOUR_MAX];
};

/* Only plans. Fills in `code` unless that is NULL. */
struct build preview_site(struct surroundings *around, const struct site_needs *needs, struct site_code *code);
