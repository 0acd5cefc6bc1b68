/* What a site's hooks want of it, taken together. */
#pragma once

#include "core/hit/hook.h"

struct site_needs {
	uintptr_t replacement;
	uint32_t counter;
	uint8_t counter_set;
	bool armed, handlers, counts, after, before, force_trap;
	bool no_trap, internal, any_internal, bars_after; /* these do not shape the code */
};

/* With `also`, as if that probe were armed too. */
struct site_needs needs_of(const struct site *site, const struct probe *also);

/* Never 0. */
uint32_t needs_hash(const struct site_needs *needs);
