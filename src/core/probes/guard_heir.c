#include "core/probes/guard_heir.h"

#include "core/probes/install.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"
#include "core/probes/stand_ins.h"

static struct probe *heir;

static bool is_guard(const struct hook *hook)
{
	return hook_assist(hook) && hook_assist(hook)->kind == ASSIST_GUARD && !hook->reason;
}

static bool is_wanted(const struct hook *hook, const struct hash_map *wanted)
{
	return is_guard(hook) && (!wanted || hash_map_get(wanted, hook->site->hot.address));
}

bool probe_has_guards(const struct probe *probe)
{
	EACH_GROUP(probe, group)
		EACH_HOOK_OF_GROUP(group, hook)
			if (is_guard(hook))
				return true;
	return false;
}

static bool has_hook_of(const struct site *site, const struct probe *probe)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook->group->probe == probe)
			return true;
	return false;
}

/* Makes `*to` if there is none yet, and it is to have a guard. */
static int copy_guards(const struct probe *from, const struct hash_map *wanted, struct probe **to)
{
	struct places guards = {0}, none = {0};
	int error = 0;

	EACH_GROUP(from, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			struct place place = {hook->site->hot.address, group->module, .entry = hook->site->hot.entry,
					      .inset = hook->inset};

			if (!error && is_wanted(hook, wanted) && !has_hook_of(hook->site, *to))
				error = places_add_assist(&guards, place, hook_assist(hook));
		}
	}
	if (!error && guards.list.size && *to) {
		error = hooks_install(*to, &none, &guards, false);
	} else if (!error && guards.list.size) {
		struct probe *made = probe_new(&(struct probe_opts){0}, false, true);

		error = made ? probe_start(made, &none, &guards, to) : out_of_memory();
		if (made && error)
			probe_retire(made);
	}
	places_free(&guards);
	return error;
}

void heir_inherit(const struct probe *probe, const struct hash_map *wanted)
{
	copy_guards(probe, wanted, &heir);
}

/* A hook cannot leave its probe, so those that are wanted pass to a new heir. */
void heir_keep_only(const struct hash_map *wanted)
{
	struct probe *next = NULL;
	bool has_others = !heir->groups;

	EACH_GROUP(heir, group)
		EACH_HOOK_OF_GROUP(group, hook)
			has_others |= !is_wanted(hook, wanted);
	if (!has_others || copy_guards(heir, wanted, &next))
		return;
	if (heir_detach())
		stand_ins_detach(&next);
	else
		heir = next;
}

bool heir_exists(void)
{
	return heir;
}

int heir_detach(void)
{
	return stand_ins_detach(&heir);
}
