/* Gathers what the back end's planner may know about a site's surroundings, and answers its questions. */
#pragma once

#include "core/functions.h"
#include "core/site.h"

struct room {
	struct plan_room plan;
	struct site *site;
	struct module *module;
	struct function *function;
	bool window_allowed;
	bool pressed; /* nothing else worked, so a hop may lie closer to where the heap grows */
};

/* Fills in all but what depends on the neighbours' plans. Returns NULL, or why nothing can go there. */
const char *room_open(struct room *room, struct site *site, size_t batch_size);

/* Makes the plan's hops, and the padding that it relies on, the site's own. */
bool room_claim(const struct room *room, const struct plan *plan);

/* The site's hop for a branch of its plan, once claimed. */
struct detour *room_hop(const struct site *site, const struct plan_branch *branch);
