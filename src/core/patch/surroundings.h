/* Gathers what the back end's planner may know about a site's surroundings, and answers its questions. */
#pragma once

#include "core/hit/hook.h"
#include "core/modules/functions.h"
#include "core/process/error.h"

struct surroundings {
	struct plan_input plan;
	struct site *site;
	struct module *module;
	struct function *function;
	bool window_allowed;
	size_t movable; /* see movable_bytes() */
	const char *why_pinned;
};

/* Fills in all but what depends on the neighbours' plans. */
struct refusal surroundings_read(struct surroundings *around, struct site *site, size_t batch_size);

/* Makes the plan's hops, and the padding that it relies on, the site's own. */
bool surroundings_claim(const struct surroundings *around, const struct plan *plan);

/* Whether Go code has had a trap, or a hop in its padding. A thread may be on its way from one at any later time. */
extern bool go_sites_need_signals;
