#include "core/probes/install.h"

#include <inttypes.h>

#include "core/hit/site_table.h"
#include "core/hit/watched_calls.h"
#include "core/patch/plan_batch.h"
#include "core/patch/stub_pool.h"
#include "core/probes/classify.h"
#include "core/probes/hooks.h"
#include "core/probes/probe_list.h"
#include "core/probes/reclaim.h"

void (*before_first_trap)(void);

struct arming {
	struct probe *probe;
	bool strict; /* one refusal fails the whole */
};

static int fail_hook(const struct hook *hook, struct refusal refusal)
{
	const struct module *module = hook->group->module;

	return fail(refusal.error, "%s%s%.150s: %s", module ? module->name : "", module ? ":" : "", hook->name,
		    refusal.why);
}

static void drop_hook(struct hook *hook, struct refusal refusal)
{
	site_unlink(hook);
	hook_refuse(hook, refusal);
}

/* A function is watched at all of its exits, or at none. */
static int stop_watching(const struct arming *arming, const struct assist *exit)
{
	const struct refusal refusal =
		refuse(ENOTSUP, "its return address must not be touched, and one of its exits cannot be probed");
	struct site *entry = site_find(exit->function + exit->inset);

	EACH_HOOK_OF_SITE(entry, hook) {
		const struct assist *assist = hook_assist(hook);

		if (hook->group->probe != arming->probe || hook->group->on ||
		    (assist ? assist->kind != ASSIST_ARRIVAL : exit->need != EXITS_NEEDED))
			continue;
		if (!assist && arming->strict)
			return fail_hook(hook, refusal);
		drop_hook(hook, refusal);
	}
	return 0;
}

static int refuse_hook(const struct arming *arming, struct hook *hook, struct refusal refusal)
{
	const struct assist *assist = hook_assist(hook);

	if (!assist && arming->strict)
		return fail_hook(hook, refusal);
	drop_hook(hook, refusal);
	return assist && assist->kind >= ASSIST_RETURN ? stop_watching(arming, assist) : 0;
}

static int on_refused(struct site *site, struct refusal refusal, void *context)
{
	const struct arming *arming = context;
	int error = 0;

	EACH_HOOK_OF_SITE(site, hook)
		if (!error && hook->group->probe == arming->probe && !hook->group->on && arming->probe->armed &&
		    !hook->reason)
			error = refuse_hook(arming, hook, refusal);
	return error;
}

#define EACH_HOOK(first, end, hook)                                                         \
	for (struct module_hooks *group_ = (first); group_ != (end); group_ = group_->next) \
		EACH_HOOK_OF_GROUP(group_, hook)

int hooks_patch(struct probe *probe, struct module_hooks *first, struct module_hooks *end, bool strict)
{
	struct vec sites = {0};
	struct patch_request request = {&sites, on_refused, &(struct arming){probe, strict}};
	int error = 0;

	EACH_HOOK(first, end, hook)
		if (!hook->reason && !vec_append(&sites, &hook->site, sizeof(struct site *)))
			error = out_of_memory();
	if (!error)
		error = patch_sites(&request);
	if (error == -EAGAIN) {
		/* If that fails, it is why the sites that need a trap are refused. */
		before_first_trap();
		error = patch_sites(&request);
	}
	vec_free(&sites);
	return error;
}

int hooks_drop_traps(struct probe *probe, struct refusal refusal,
		     void (*dropped)(const struct hook *hook, void *context), void *context)
{
	struct vec sites = {0};
	int error = 0;

	EACH_HOOK(probe->groups, NULL, hook) {
		const struct assist *assist = hook_assist(hook);
		struct site *site = hook->site;

		if (hook_method(hook) != PROBE_METHOD_TRAP)
			continue;
		/* A function that loses an exit loses its entry too. */
		for (int is_entry = 0; is_entry <= (assist && assist->kind >= ASSIST_RETURN); is_entry++) {
			site = is_entry ? site_find(assist->function + assist->inset) : site;
			if (!vec_append(&sites, &site, sizeof(struct site *)))
				error = out_of_memory();
			EACH_HOOK_OF_SITE(site, other) {
				if (is_entry ? other->group->probe != probe : other != hook)
					continue;
				drop_hook(other, refusal);
				dropped(other, context);
			}
		}
	}
	if (!error && sites.size)
		error = patch_sites(&(struct patch_request){&sites, on_refused, &(struct arming){probe}});
	vec_free(&sites);
	return error;
}

static int preview_groups(struct probe *probe, struct module_hooks *first, struct module_hooks *end, bool strict)
{
	EACH_HOOK(first, end, hook) {
		struct build build;
		int error;

		if (hook->reason)
			continue;
		build = patch_preview(hook->site, probe, hook->group->count, NULL);
		hook->method = build.method;
		error = build.refusal.why ? refuse_hook(&(struct arming){probe, strict}, hook, build.refusal) : 0;
		if (error)
			return error;
	}
	return 0;
}

void hooks_switch(struct module_hooks *first, struct module_hooks *end, bool on)
{
	for (struct module_hooks *group = first; group != end; group = group->next)
		group_switch(group, on);
	EACH_HOOK(first, end, hook) {
		if (on && !hook->reason)
			hook->method = hook->site->hot.method;
		site_refresh(hook->site);
	}
}

void hooks_unlink(struct module_hooks *first, struct module_hooks *end)
{
	EACH_HOOK(first, end, hook)
		if (!hook->reason)
			site_unlink(hook);
}

static struct refusal check_replacement(const struct hook *hook)
{
	if (!hook->site->hot.entry)
		return refuse(EINVAL, "only a whole function can be replaced");
	if ((uintptr_t)hook_replacement(hook)->function == hook->site->hot.address - hook->inset)
		return refuse(ENOTSUP, "it cannot be its own replacement");
	EACH_HOOK_OF_SITE(hook->site, other) {
		const struct probe *probe = other->group->probe;

		if (probe->replaces && hook_replacement(other)->is_passing)
			return refuse(ENOTSUP, "libprobe has replaced it for its own use");
		/* The program's replacement may go in front of any other stand-in. */
		if (probe->replaces && (!probe->internal || hook->group->probe->internal))
			return refuse(ENOTSUP, "it is replaced already");
	}
	return NOT_REFUSED;
}

/* An exact target fails where a glob would skip. */
static int check_groups(struct probe *probe, struct module_hooks *first, struct module_hooks *end, bool strict)
{
	EACH_HOOK(first, end, hook) {
		struct refusal refusal =
			probe->replaces && !hook->reason ? check_replacement(hook) : hook_refusal(hook);

		if (refusal.why && refusal.error != ONLY_LISTED && strict && !hook->group->assists)
			return fail_hook(hook, refusal);
	}
	return 0;
}

static void report_groups(const struct probe *probe, struct module_hooks *first, struct module_hooks *end)
{
	EACH_HOOK(first, end, hook) {
		struct probe_site site = {.size = sizeof site};

		if (probe->opts.on_site && !hook->group->assists && !hook_describe(hook, &site))
			probe->opts.on_site(&site, probe->opts.data);
	}
}

/* A handler that calls the replaced function may no longer be light, and must be off its light path before it does. */
static int reclassify_handlers(void)
{
	struct site_set sites = {0};
	bool any = false;

	for (struct probe *probe = probes; probe; probe = probe->next) {
		uint8_t before[] = {probe->entry_path, probe->return_path, probe->after_path};

		probe_classify(probe);
		if (before[0] == probe->entry_path && before[1] == probe->return_path && before[2] == probe->after_path)
			continue;
		any = true;
		EACH_GROUP(probe, group)
			group_set_paths(group);
		probe_add_sites(probe, &sites);
		EACH_HOOK(probe->groups, NULL, hook) {
			site_retag(hook->site);
			site_refresh(hook->site);
		}
	}
	if (any && !threads_wait(&sites, DETACH_TIMEOUT_SECONDS))
		return fail(ENOTSUP, "a handler that may call the function is still running");
	return 0;
}

static bool skips_loops(const struct places *places)
{
	VEC_EACH(&places->list, const struct place, place)
		if (place->skips_loop)
			return true;
	return false;
}

void hooks_start_watching(struct probe *probe)
{
	EACH_GROUP(probe, group) {
		if (!group->assists || probe->watches_since)
			continue;
		STORE(watch_epoch, watch_epoch + 1);
		if (!probe->first_watched)
			STORE(probe->first_watched, watch_epoch);
		STORE(probe->watches_since, watch_epoch);
	}
}

/* Which functions may tail-call that reader is not known here, so all are marked. */
static void note_refused_guards(const struct probe *probe, struct module_hooks *first, struct module_hooks *end)
{
	bool any = false;

	EACH_HOOK(first, end, hook)
		any |= hook->reason && hook_assist(hook) && hook_assist(hook)->kind == ASSIST_GUARD;
	EACH_HOOK(any ? probe->groups : NULL, NULL, hook)
		if (hook->hot.on_return && !hook->reason)
			hook_note_doubt(hook, DOUBT_UNGUARDED);
}

int hooks_install(struct probe *probe, const struct places *places, const struct places *assists, bool strict)
{
	struct module_hooks *end = probe->groups, *first = end;
	int error = skips_loops(places) ? stub_pool_fill() : 0;

	if (!error)
		error = hooks_make(probe, assists, &first);
	if (!error)
		error = hooks_make(probe, places, &first);
	if (!error)
		error = check_groups(probe, first, end, strict);
	if (!error) {
		EACH_HOOK(first, end, hook)
			if (!hook->reason)
				site_link(hook);
		error = probe->replaces ? reclassify_handlers() : 0;
		if (!error)
			error = probe->armed ? hooks_patch(probe, first, end, strict)
					     : preview_groups(probe, first, end, strict);
		if (error) {
			hooks_unlink(first, end);
			hooks_switch(first, end, false);
		}
	}
	for (; error && first != end; first = first->next)
		group_retire(first);
	STORE(probe->groups, first);
	note_refused_guards(probe, first, end);
	if (!error && probe->armed)
		hooks_start_watching(probe);
	hooks_switch(first, end, probe->armed);
	report_groups(probe, first, end);
	return error;
}
