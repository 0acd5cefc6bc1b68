/* Probes, the sites that they patch, and the hooks that join the two, as a hit reads them. */
#pragma once

#include "arch/arch.h"
#include "base/target_syntax.h"
#include "base/util.h"
#include "core/hit/assist.h"
#include "core/hit/doubts.h"

struct marker;
struct module;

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
	bool trapped : 1;	/* it has held a breakpoint of ours */
	uint8_t resumed_at : 5; /* the program holds a pointer to code that goes on so far into it, or further; or 0 */
	bool has_window : 1;	/* its patch leaves only the first of several instructions runnable */
	bool in_batch : 1;	/* plan_batch.c's scratch */
	uint8_t hook_kinds;	/* a bit for each enum assist_kind among its hooks, and ORDINARY_HOOKS */
	uint32_t needs;		/* a hash of what the patch was made for */
};

#define ORDINARY_HOOKS (1U << 7)
#define EXIT_ASSISTS (1U << ASSIST_RETURN | 1U << ASSIST_JUMP | 1U << ASSIST_JUMP_INDIRECT)

static inline bool site_has_assists(const struct site *site)
{
	return LOAD(site->hook_kinds) & ~ORDINARY_HOOKS;
}

/* A probe's match. If it has a reason it is not, or no longer, in its site's list. */
struct hook {
	struct hot_hook hot;
	struct hook *next;
	struct site *site;
	struct module_hooks *group;
	const char *name;
	uint32_t counter;
	uint8_t reason; /* see hook_refusal() */
	uint8_t method;
	uint8_t inset;
	bool passes_by_pointer : 1; /* as in struct match */
	bool gave_original : 1;
	bool original_skips_after : 1; /* that copy of the instruction calls no on_after */
	bool skips_loop : 1;	       /* a loop starts at its function's entry, and only the first pass is a call */
	bool counts_passes : 1;	       /* there is such a loop, and its passes cannot be told from calls */
	uint8_t doubt : 2;	       /* enum hook_doubt; see hook_note_doubt() */
};

/* The data of a hook whose probe replaces. */
struct replacement {
	void *function;
	void **original; /* where to store a way to call the replaced function, or NULL */
	void *keeper;	 /* what calls `function`, or NULL; see arch/keeper.h */
	bool is_passing; /* a stand-in that must not be called once it is removed, so it is nobody's original */
};

/* A probe's hooks in one module. */
struct module_hooks {
	struct module_hooks *next, *next_retired;
	struct probe *probe;
	struct module *module;
	struct marker *markers; /* one for each hook, or NULL */
	uint64_t *bases;	/* for each hook, what to add to the site's count; or NULL */
	size_t count;
	uintptr_t low, high; /* of the module */
	bool on;	     /* see group_switch() */
	bool assists;	     /* each hook's data is a struct assist */
	struct hook hooks[];
};

/* Handlers run only while none of these is set. */
enum probe_off { OFF_ATTACHING = 1, OFF_DISABLED = 2, OFF_ALL = 4, OFF_DETACHED = 8 };

struct probe {
	struct probe *next, **link; /* `link` is what points at it */
	struct probe_opts opts;
	probe_handler *on_left;	      /* or NULL: in place of on_return, for a call that hit_left() is told of */
	probe_handler *on_cut;	      /* or NULL: the same if a jump left one of its hits; see hit_left_midway() */
	probe_handler *on_lone_entry; /* or NULL: in place of on_entry, for a call whose end will not be seen */
	void (*on_doubt)(void *data, enum hook_doubt); /* or NULL: see hook_note_doubt() */
	struct target target;			       /* its text is NULL for an address */
	struct module_hooks *groups;
	uint8_t off;
	bool armed; /* its sites are patched; handlers change `off` first, and the next operation follows */
	bool counts, replaces, internal, bound;
	bool runs_last;				     /* at a site in Go code, after the other probes there */
	bool holds_errno;			     /* its handlers may have the address of an errno */
	bool strict;				     /* it fails if one of its places is refused */
	struct hit_routines own;		     /* what inline_handlers() last answered, */
	hit_routine *own_instead_of;		     /* and for which shared `enter` */
	uint8_t entry_path, return_path, after_path; /* what each handler needs */
	bool passes_by_pointer, lacks_guards;	     /* as in struct match, for any of its own */
	uint8_t counter_set;
	uint32_t watches_since;		/* the watch_epoch from which all its exits have been patched; or 0 */
	uint32_t first_watched;		/* the first value of that, which a disable leaves */
	struct replacement replacement; /* of probe_replace() */
	uint64_t since;			/* modules up to this serial have been searched */
	uint64_t missed, unattributed_before, unloaded_hits;
};

static inline void probe_miss(struct probe *probe)
{
	ADD(probe->missed, 1);
	if (probe->opts.missed)
		ADD(*probe->opts.missed, 1);
}

/* The first stands. Nothing else writes this byte by then. */
static inline void hook_note_doubt(const struct hook *hook, enum hook_doubt doubt)
{
	if (hook->doubt)
		return;
	if (hook->group->probe->on_doubt)
		hook->group->probe->on_doubt(hook->hot.data, doubt);
	((struct hook *)hook)->doubt = doubt;
}

static inline bool hook_is_live(const struct hook *hook)
{
	return !LOAD(hook->group->probe->off);
}

static inline const struct replacement *hook_replacement(const struct hook *hook)
{
	return hook->group->probe->replaces ? hook->hot.data : NULL;
}

static inline const struct assist *hook_assist(const struct hook *hook)
{
	return hook->group->assists ? hook->hot.data : NULL;
}

static inline int hook_path(const struct hook *hook)
{
	return (uint8_t)(hook->hot.key >> KEY_PATH_SHIFT);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names */
#define EACH_HOOK_OF_SITE(site, it) for (struct hook *it = LOAD((site)->hooks); it; it = LOAD(it->next))
#define EACH_HOOK_OF_GROUP(group, it) for (struct hook *it = (group)->hooks; it < (group)->hooks + (group)->count; it++)
#define EACH_GROUP(probe, it) for (struct module_hooks *it = LOAD((probe)->groups); it; it = LOAD(it->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The hook that made a record, if it is still on this site. */
static inline const struct hook *hook_of(const struct site *site, const struct call_record *record)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook->hot.key >> KEY_SERIAL_SHIFT == record->key >> KEY_SERIAL_SHIFT)
			return hook;
	return NULL;
}
