#include "core/probes/lasting_guards.h"

#include <unistd.h>

#include "base/sparse_memory.h"
#include "core/hit/grace_period.h"
#include "core/hit/open_calls.h"
#include "core/hit/site_table.h"
#include "core/hit/thread_storage.h"
#include "core/hit/watched_calls.h"
#include "core/probes/guard_heir.h"
#include "core/probes/hooks.h"
#include "core/probes/stubbed_calls.h"
#include "core/resolve/return_safety.h"

/* The hooks, since disarmed, whose calls may need a guard: the site of each, by its serial. */
static struct hash_map suspects;

/* Where hits may still be opening such calls. */
static struct site_set sources;
static bool has_sources;

/* One look at the threads. */
struct look {
	struct hash_map open;	/* the suspects that have a call with a stub */
	struct hash_map guards; /* the addresses that those may reach */
	bool needs_all, failed;
	int stacks;
	const struct thread *thread;
	uintptr_t settled_sp;
};

static bool put(struct hash_map *map, uint64_t key, uint64_t value)
{
	uint64_t *place = hash_map_put(map, key);

	if (place)
		*place = value;
	return place;
}

/* Of a chain of tail calls, only the newest can make another. */
static void look_at_call(uintptr_t sp, uint64_t key, bool is_parked, void *context)
{
	struct look *look = context;
	uint64_t serial = key >> KEY_SERIAL_SHIFT;
	const struct site *site = serial ? (const struct site *)hash_map_get(&suspects, serial) : NULL;
	struct match match;

	if (!site || (!is_parked && sp == look->settled_sp))
		return;
	look->settled_sp = sp;
	if (hash_map_get(&look->open, serial) ||
	    !call_may_have_stub(look->stacks, site, sp, look->thread == this_thread.self))
		return;
	look->failed |= !put(&look->open, serial, (uintptr_t)site);
	look->needs_all = look->needs_all || match_address(site->hot.address, &match) ||
			  !return_safety_reach(&match, &look->guards);
}

static void look_at_threads(struct look *look)
{
	bool is_first = true;

	for (look->thread = LOAD(threads); look->thread; look->thread = look->thread->next) {
		if (!calls_any(look->thread) || thread_is_dead(look->thread))
			continue;
		if (is_first)
			look->stacks = stacks_open();
		is_first = false;
		look->settled_sp = 0;
		calls_search(look->thread, look_at_call, look);
	}
	if (!is_first && look->stacks >= 0)
		close(look->stacks);
}

/* Fills `guards` with the addresses of those that are needed, and returns it; or NULL if all may be. */
static const struct hash_map *find_needed(struct hash_map *guards)
{
	struct look look = {0};

	if (has_sources && !threads_wait(&sources, 0))
		return NULL;
	has_sources = false;
	look_at_threads(&look);
	hash_map_free(look.failed ? &look.open : &suspects);
	if (!look.failed)
		suspects = look.open;
	*guards = look.guards;
	return look.needs_all ? NULL : guards;
}

static bool gives_stubs(const struct probe *probe)
{
	EACH_GROUP(probe, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			const struct hook *arrival = site_arrival(hook->site, probe);

			if (!group->assists && !hook->reason && !(arrival && hook_assist(arrival)->need))
				return true;
		}
	}
	return probe->passes_by_pointer;
}

/* If memory is out, the probe must go all the same. */
void guards_keep(struct probe *probe)
{
	struct hash_map guards = {0};

	if (!probe->opts.on_return || !probe_has_guards(probe) || !gives_stubs(probe))
		return;
	/* Neither its exits nor the fast routines ask whether it is off. */
	STORE(probe->watches_since, 0);
	EACH_GROUP(probe, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			site_slow_down(hook->site);
			if (!group->assists && !hook->reason)
				put(&suspects, hook->hot.key >> KEY_SERIAL_SHIFT, (uintptr_t)hook->site);
		}
	}
	if (!has_sources)
		zero_words(&sources, sizeof sources);
	has_sources = true;
	probe_add_sites(probe, &sources);
	heir_inherit(probe, find_needed(&guards));
	hash_map_free(&guards);
}

void guards_drop_if_unneeded(void)
{
	struct hash_map guards = {0};

	if (heir_exists())
		heir_keep_only(find_needed(&guards));
	else
		hash_map_free(&suspects);
	hash_map_free(&guards);
}
