/* Probes, the sites that they patch, and the hooks that join the two. */
#pragma once

#include "base/target.h"
#include "core/thread.h"
#include "core/usdt.h"

/* Code that was published for a site. A thread may be in it at any later time, so it is kept, and used again. */
struct detour {
	struct detour *next;
	uintptr_t code;
	uint64_t key; /* a hash of the request; for a hop, the offset of its branch */
	struct detour_layout layout;
	uint8_t span;
	bool is_hop;
	bool published; /* a hop that threads may be on */
};

/* What stands at a site's address. */
struct patch {
	uint8_t original[ARCH_PATCH_MAX], bytes[ARCH_PATCH_MAX];
	uint8_t length, depends; /* as in struct plan; 0 when the original instructions stand */
};

struct site {
	struct hot_site hot;
	struct hook *hooks;	/* in the order attached; hits walk this with no lock */
	struct detour *detours; /* all that it ever had */
	struct detour *current;
	struct patch patch;
	bool trapped : 1;    /* it has held a breakpoint of ours */
	bool no_window : 1;  /* the program holds a pointer to code that resumes after its first instruction */
	bool has_window : 1; /* its patch leaves only the first of several instructions runnable */
	bool in_batch : 1;   /* patch.c's scratch */
	uint32_t wish;	     /* a hash of what the patch was made for */
};

/* A probe's match. If it has a reason it is not, or no longer, in its site's list. */
struct hook {
	struct hot_hook hot;
	struct hook *next;
	struct site *site;
	struct group *group;
	const char *name;
	uint32_t counter;
	uint8_t reason; /* see reason_text() */
	uint8_t error;
	uint8_t method;
	uint8_t inset;
};

/* A probe's hooks in one module. */
struct group {
	struct group *next, *next_retired;
	struct probe *probe;
	struct module *module;
	struct marker *markers; /* one for each hook, or NULL */
	uint64_t *bases;	/* for each hook, what to add to the site's count; or NULL */
	size_t count;
	bool on;     /* see group_switch() */
	bool guards; /* these only put the real return address back; see callers.h */
	struct hook hooks[];
};

/* Handlers run only while none of these is set. */
enum probe_off { OFF_ATTACHING = 1, OFF_DISABLED = 2, OFF_ALL = 4, OFF_DETACHED = 8 };

struct probe {
	struct probe *next, **link; /* `link` is what points at it */
	struct probe_opts opts;
	struct target target; /* its text is NULL for an address */
	struct group *groups;
	uint8_t off;
	bool armed; /* its sites are patched; handlers change `off` first, and the next operation follows */
	bool counts, internal, bound;
	struct hit_routines own;		     /* what inline_handlers() last answered, */
	hit_routine *own_instead_of;		     /* and for which shared `enter` */
	uint8_t entry_path, return_path, after_path; /* what each handler needs */
	uint8_t counter_set;
	void *replacement, **original;
	uint64_t since; /* modules up to this serial have been searched */
	uint64_t missed, unattributed_before, unloaded_hits;
};

/* In handlers.c: hot_hook.on_entry for a probe that has none. */
probe_handler no_handler;

/* Also there. Copies up to `size` unpatched bytes of the module's text, and returns how many. */
size_t read_module_code(const struct module *module, uintptr_t address, uint8_t *bytes, size_t size);

/* Needs no lock. */
struct site *site_find(uintptr_t address);

/* False only if no other site lies within 16 bytes of this address, which is the usual case. */
bool site_may_have_neighbours(uintptr_t address);

/* Makes room for so many more sites at once, and finds or makes one. */
int sites_reserve(size_t count);
struct site *site_get(uintptr_t address);

void sites_each(void (*visit)(struct site *site, void *context), void *context);

struct detour *site_add_detour(struct site *site, struct detour detour);
void site_drop_detour(struct detour **link);

void site_link(struct hook *hook);
void site_unlink(struct hook *hook);

/* Lets threads_wait() tell the hits from now on from those before. */
void site_retag(struct site *site);

/* The same for every site that has this tag. Needs no lock. */
void sites_retag(uint16_t tag);

/* Picks the site's routines after its hooks, or their state, changed. */
void site_refresh(struct site *site);

/* Sends its hits to the general routines. Needs no lock. */
void site_slow_down(struct site *site);

/* Copies code as it is without our patches. */
void read_unpatched(uintptr_t address, uint8_t *bytes, size_t size);

static inline void probe_miss(struct probe *probe)
{
	ADD(probe->missed, 1);
	if (probe->opts.missed)
		ADD(*probe->opts.missed, 1);
}

static inline bool hook_is_live(const struct hook *hook)
{
	return !LOAD(hook->group->probe->off);
}

static inline int hook_path(const struct hook *hook)
{
	return (uint8_t)(hook->hot.key >> KEY_PATH_SHIFT);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names */
#define EACH_HOOK_OF_SITE(site, it) for (struct hook *it = LOAD((site)->hooks); it; it = LOAD(it->next))
#define EACH_HOOK_OF_GROUP(group, it) for (struct hook *it = (group)->hooks; it < (group)->hooks + (group)->count; it++)
#define EACH_GROUP(probe, it) for (struct group *it = LOAD((probe)->groups); it; it = LOAD(it->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The hook that made a record, if it is still on this site. */
static inline const struct hook *hook_of(const struct site *site, const struct call_record *record)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook->hot.key >> KEY_SERIAL_SHIFT == record->key >> KEY_SERIAL_SHIFT)
			return hook;
	return NULL;
}
