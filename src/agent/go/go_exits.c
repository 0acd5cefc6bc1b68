#include "agent/go/go_exits.h"

#include "agent/go/go_hit.h"
#include "core/probes/hooks.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"

static struct hash_map worst; /* by function, plus 1: the last of these that one of its exits has */
enum { BRANCHES, TRAPS, LACKS };

static int gather_exits(const struct sites *sites, enum site_kind kind, struct places *places)
{
	int error = 0;

	for (const struct site_answer *site = sites->list; !error && site < sites->list + sites->head->site_count;
	     site++) {
		struct place place = place_of(sites, site);

		place.data = (void *)(uintptr_t)site->frame_size;
		place.counter = site->function;
		if (site->kind == kind)
			error = places_add(places, place, NULL, NULL);
	}
	return error;
}

static int note_methods(const struct probe *probe)
{
	EACH_GROUP(probe, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			uint64_t *known;

			if (hook_method(hook) == PROBE_METHOD_BRANCH)
				continue;
			known = hash_map_put(&worst, hook->counter + 1);
			if (!known)
				return out_of_memory();
			*known = MAX(*known, hook->reason ? LACKS : TRAPS);
		}
	}
	return 0;
}

static int attach(struct collector *collector, const struct sites *sites, bool is_after)
{
	struct probe_opts opts = {.flags = collector->link.settings.only_plans ? PROBE_DISABLED : 0};
	struct places places = {0};
	struct probe *probe = NULL;
	int error = gather_exits(sites, is_after ? SITE_GO_AFTER : SITE_GO_EXIT, &places);

	*(is_after ? &opts.on_after : &opts.on_entry) = go_on_exit;
	if (!error && places.list.size && !(probe = probe_new(&opts, false, true)))
		error = out_of_memory();
	if (probe) {
		probe->entry_path = ARCH_INTEGER_PATH;
		probe->runs_last = true;
		error = probe_start(probe, &places, &(struct places){0}, &collector->go_exits[is_after]);
	}
	if (probe && error)
		probe_retire(probe);
	places_free(&places);
	return error || !probe ? error : note_methods(probe);
}

int go_exits_attach(struct collector *collector, const struct sites *sites)
{
	int error;

	hash_map_free(&worst);
	error = attach(collector, sites, true);
	return error ? error : attach(collector, sites, false);
}

int go_exits_detach(struct collector *collector)
{
	int error = 0;

	for (size_t i = 0; !error && i < COUNT_OF(collector->go_exits); i++) {
		error = collector->go_exits[i] ? probe_remove_and_retire(collector->go_exits[i]) : 0;
		if (!error)
			collector->go_exits[i] = NULL;
	}
	return error;
}

enum probe_method go_exits_method(uint32_t function)
{
	static const enum probe_method methods[] = {
		[BRANCHES] = PROBE_METHOD_BRANCH, [TRAPS] = PROBE_METHOD_TRAP, [LACKS] = PROBE_METHOD_NONE};

	return methods[hash_map_get(&worst, function + 1)];
}
