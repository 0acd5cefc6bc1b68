/* Makes the probes that the API asks for: it finds their places by a target, now and in modules that come later. */
#pragma once

#include "core/hit/hook.h"

struct attach_request {
	const char *target;
	struct probe_opts opts;
	struct replacement replacement;
	void (*on_load)(void); /* has a pending probe extended */
	struct probe **out;
};

int probe_create(const struct attach_request *request);

/* Looks for a pending probe's target in the modules that are new to it. */
int probe_extend(struct probe *probe);
