#include "core/patch/site_needs.h"

static uintptr_t way_into(const struct replacement *replacement)
{
	return (uintptr_t)(replacement->keeper ? replacement->keeper : replacement->function);
}

struct site_needs needs_of(const struct site *site, const struct probe *also)
{
	struct site_needs needs = {.internal = true};
	size_t hooks = 0, assists = 0;
	bool is_needed = false;

	EACH_HOOK_OF_SITE(site, hook) {
		const struct probe *probe = hook->group->probe;

		if (!probe->armed && probe != also)
			continue;
		needs.armed = true;
		if (hook->group->assists) {
			needs.handlers = true;
			assists++;
			is_needed |= hook_assist(hook)->need == EXITS_NEEDED && !(probe->opts.flags & PROBE_NO_TRAP);
			continue;
		}
		needs.internal &= probe->internal;
		needs.any_internal |= probe->internal;
		needs.force_trap |= !!(probe->opts.flags & PROBE_FORCE_TRAP);
		needs.no_trap |= !!(probe->opts.flags & PROBE_NO_TRAP);
		needs.after |= probe->opts.on_after != NULL;
		needs.before |= probe->opts.on_entry || !probe->opts.on_after;
		needs.handlers |= !probe->replaces;
		needs.bars_after |= hook->original_skips_after;
		/* The program's replacement comes later in the list than a stand-in, and calls that as its original. */
		if (probe->replaces)
			needs.replacement = way_into(hook_replacement(hook));
		if (!hooks++ && probe->counts && !hook->skips_loop) {
			needs.counts = true;
			needs.counter_set = probe->counter_set;
			needs.counter = probe->counter_set ? hook->counter : site->hot.id;
		}
	}
	needs.no_trap |= !hooks && !is_needed;
	/* Traps depend on our own probes, so those sites stay branches. */
	needs.force_trap &= !needs.any_internal;
	if (hooks + assists > 1) {
		needs.counts = false;
		needs.counter = needs.counter_set = 0;
	}
	return needs;
}

uint32_t needs_hash(const struct site_needs *needs)
{
	return hash_word(hash_long(HASH_SEED, needs, offsetof(struct site_needs, no_trap))) | 1;
}
