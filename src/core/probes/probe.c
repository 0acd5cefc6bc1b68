#include "core/probes/probe.h"

#include <stdlib.h>

#include "core/hit/hazards.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread.h"
#include "core/patch/forget_module.h"
#include "core/patch/stub_pool.h"
#include "core/probes/classify.h"
#include "core/probes/counters.h"
#include "core/probes/hooks.h"
#include "core/probes/install.h"
#include "core/probes/probe_list.h"
#include "core/probes/reclaim.h"
#include "core/resolve/libunwind.h"

int (*before_arming)(void);
void (*before_disarming)(struct probe *probe);

struct probe *probe_new(const struct probe_opts *opts, bool replaces, bool internal)
{
	struct probe *probe = calloc(1, sizeof *probe);

	if (!probe || probe_list_reserve(probe)) {
		free(probe);
		return NULL;
	}
	probe->opts = *opts;
	probe->replaces = replaces;
	probe->internal = internal;
	probe->counts = !opts->on_entry && !opts->on_return && !opts->on_after && !replaces;
	probe->off = (opts->flags & PROBE_DISABLED ? OFF_DISABLED : 0) | (probes_all_off && !internal ? OFF_ALL : 0);
	probe->armed = !probe->off;
	probe->off |= OFF_ATTACHING;
	probe->unattributed_before = LOAD(unattributed_misses);
	return probe;
}

int probe_start(struct probe *probe, const struct places *places, const struct places *assists, struct probe **out)
{
	int error;

	if (!probe->internal && probe->armed)
		before_arming();
	if (!probe->internal && must_suit_shadow_stack())
		hazard_note(HAZARD_SHADOW_STACK);
	if ((probe->opts.on_return || assists->list.size) && (throws_through_libunwind() || !arch_allows_stubs()))
		return_stubs_withdraw();
	error = probe->opts.on_return ? stub_pool_fill() : 0;
	if (!error && probe->opts.thread_counters)
		error = counter_set_take(probe);
	if (!error) {
		probe_classify(probe);
		error = hooks_install(probe, places, assists, probe->strict);
	}
	if (error)
		return error;
	probe_list_add(probe);
	*out = probe;
	__atomic_fetch_and(&probe->off, ~OFF_ATTACHING, __ATOMIC_SEQ_CST);
	hooks_switch(probe->groups, NULL, probe->armed);
	return 0;
}

int probe_apply(struct probe *probe)
{
	bool wanted = !LOAD(probe->off), before = probe->armed;
	int error = 0;

	if (!probe->internal && wanted && !before)
		before_arming();
	if (before_disarming && !wanted && before)
		before_disarming(probe);
	probe->armed = wanted;
	if (!wanted)
		STORE(probe->watches_since, 0);
	if (wanted != before)
		error = hooks_patch(probe, probe->groups, NULL, wanted && probe->strict);
	if (error)
		probe->armed = before;
	if (probe->armed)
		hooks_start_watching(probe);
	hooks_switch(probe->groups, NULL, probe->armed);
	return error;
}

int probe_remove(struct probe *probe)
{
	uint8_t before = __atomic_fetch_or(&probe->off, OFF_DETACHED, __ATOMIC_SEQ_CST);
	int error = probe_apply(probe);

	if (error) {
		STORE(probe->off, before);
		hooks_switch(probe->groups, NULL, probe->armed);
		return error;
	}
	hooks_unlink(probe->groups, NULL);
	hooks_switch(probe->groups, NULL, false);
	probe_list_remove(probe);
	return 0;
}

int probe_remove_and_retire(struct probe *probe)
{
	int error = probe_remove(probe);

	if (!error)
		probe_retire(probe);
	return error;
}

static void drop_groups_in(struct probe *probe, const struct module *module)
{
	for (struct module_hooks **link = &probe->groups, *group; (group = *link);) {
		if (group->module != module) {
			link = &group->next;
			continue;
		}
		EACH_HOOK_OF_GROUP(group, hook) {
			probe->unloaded_hits += hook_hits(hook);
			if (!hook->reason)
				site_unlink(hook);
		}
		probe->bound &= group->assists;
		STORE(*link, group->next);
		group->module = NULL;
		group_retire(group);
	}
}

void probes_forget_module(struct module *module)
{
	for (struct probe *probe = probes; probe; probe = probe->next)
		drop_groups_in(probe, module);
	patches_forget(module);
	compiled_code_forget(module->low, module->high);
}
