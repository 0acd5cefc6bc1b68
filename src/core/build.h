/* Plans one site and builds its code, without touching the site itself. */
#pragma once

#include "core/room.h"
#include "core/text.h"

/* What a site's hooks want of it, taken together. */
struct wish {
	uintptr_t replacement;
	uint32_t counter;
	uint8_t counter_set;
	bool armed, handlers, counts, after, force_trap;
	bool no_trap, internal; /* these two do not shape the code */
};

/* With `also`, as if that probe were armed too. */
struct wish wish_of(const struct site *site, const struct probe *also);

/* Never 0. */
uint32_t wish_hash(const struct wish *wish);

struct build {
	struct patch patch;
	struct detour *detour;
	const char *why;
	bool has_window;
	uint8_t method;
	uint8_t error; /* the errno that goes with `why` */
};

struct staging {
	struct edits fresh; /* code that nothing leads to yet */
	struct edits hops;  /* hops that threads may be on */
};

/* With no staging, only plans. */
struct build build_site(struct room *room, const struct wish *wish, struct staging *staging);
