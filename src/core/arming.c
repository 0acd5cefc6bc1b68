#include "core/arming.h"

#include "core/attach.h"
#include "core/callers.h"
#include "core/error.h"
#include "core/patch.h"
#include "core/trap.h"

struct arming {
	struct probe *probe;
	bool strict; /* one refusal fails the whole */
};

static int fail_hook(const struct hook *hook, int error, const char *why)
{
	const struct module *module = hook->group->module;

	return fail(error, "%s%s%.150s: %s", module ? module->name : "", module ? ":" : "", hook->name, why);
}

static int on_refused(struct site *site, int error, const char *why, void *context)
{
	const struct arming *arming = context;

	EACH_HOOK_OF_SITE(site, hook) {
		if (hook->group->probe != arming->probe || hook->group->on || !arming->probe->armed)
			continue;
		if (!hook->group->guards && arming->strict)
			return fail_hook(hook, error, why);
		site_unlink(hook);
		hook_refuse(hook, error, why);
	}
	return 0;
}

#define EACH_HOOK(first, end, hook)                                                  \
	for (struct group *group_ = (first); group_ != (end); group_ = group_->next) \
		EACH_HOOK_OF_GROUP(group_, hook)

/* NOLINTNEXTLINE(misc-no-recursion): traps need probes of our own, which never need traps */
int groups_patch(struct probe *probe, struct group *first, struct group *end, bool strict)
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
		traps_start();
		error = patch_sites(&request);
	}
	vec_free(&sites);
	return error;
}

static int preview_groups(struct probe *probe, struct group *first, struct group *end, bool strict)
{
	EACH_HOOK(first, end, hook) {
		const char *why;
		int method = hook->reason ? 0 : patch_preview(hook->site, probe, hook->group->count, &why);

		hook->method = MAX(method, 0);
		if (method < 0 && strict && !hook->group->guards)
			return fail_hook(hook, -method, why);
		if (method < 0) {
			site_unlink(hook);
			hook_refuse(hook, -method, why);
		}
	}
	return 0;
}

void groups_switch(struct group *first, struct group *end, bool on)
{
	for (struct group *group = first; group != end; group = group->next)
		group_switch(group, on);
	EACH_HOOK(first, end, hook) {
		if (on && !hook->reason)
			hook->method = hook->site->hot.method;
		site_refresh(hook->site);
	}
}

void groups_unlink(struct group *first, struct group *end)
{
	EACH_HOOK(first, end, hook)
		if (!hook->reason)
			site_unlink(hook);
}

static const char *replacement_conflict(const struct hook *hook)
{
	if (!hook->site->hot.entry)
		return "only a whole function can be replaced";
	if ((uintptr_t)hook->group->probe->replacement == hook->site->hot.address - hook->inset)
		return "it cannot be its own replacement";
	EACH_HOOK_OF_SITE(hook->site, other)
		if (other->group->probe->replacement)
			return other->group->probe->internal ? "libprobe has replaced it, for traps or a pending probe"
							     : "it is replaced already";
	return NULL;
}

/* An exact target fails where a glob would skip. */
static int check_groups(struct probe *probe, struct group *first, struct group *end, bool strict)
{
	size_t count = 0;

	EACH_HOOK(first, end, hook) {
		const char *why = probe->replacement && !hook->reason ? replacement_conflict(hook) : NULL;

		if (why)
			return fail_hook(hook, hook->site->hot.entry ? ENOTSUP : EINVAL, why);
		if (hook->reason && strict && !hook->group->guards)
			return fail_hook(hook, hook->error, reason_text(hook->reason));
		count++;
	}
	if (probe->replacement && count != 1)
		return fail(EINVAL, "%.150s: %zu functions match, and only one can be replaced", probe->target.text,
			    count);
	return 0;
}

static void report_groups(const struct probe *probe, struct group *first, struct group *end)
{
	EACH_HOOK(first, end, hook) {
		struct probe_site site = {.size = sizeof site};

		if (probe->opts.on_site && !hook->group->guards && !hook_describe(hook, &site))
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

/* A pending probe meets the same functions again, and above all the same ones to guard. */
static void drop_known(const struct probe *probe, struct vec *matches, bool guards)
{
	struct match *kept = matches->data;

	VEC_EACH(matches, struct match, match) {
		const struct site *site = site_find(match->address);
		const struct hook *hook = site ? site->hooks : NULL;

		while (hook && (hook->group->probe != probe || hook->group->guards != guards))
			hook = hook->next;
		if (!hook)
			*kept++ = *match;
	}
	matches->size = (char *)kept - (char *)matches->data;
}

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
int groups_add(struct probe *probe, struct vec *matches, bool strict)
{
	struct group *end = probe->groups, *first = end;
	struct vec guards = {0};
	int error;

	if (end)
		drop_known(probe, matches, false);
	error = probe->opts.on_return ? check_returns(matches, &guards) : 0;
	if (end)
		drop_known(probe, &guards, true);
	if (!error)
		error = groups_make(probe, &guards, true, &first);
	if (!error)
		error = groups_make(probe, matches, false, &first);
	vec_free(&guards);
	if (!error)
		error = check_groups(probe, first, end, strict);
	if (!error) {
		EACH_HOOK(first, end, hook)
			if (!hook->reason)
				site_link(hook);
		error = probe->replacement ? reclassify_handlers() : 0;
		if (!error)
			error = (probe->armed ? groups_patch : preview_groups)(probe, first, end, strict);
		if (error) {
			groups_unlink(first, end);
			groups_switch(first, end, false);
		}
	}
	for (; error && first != end; first = first->next)
		group_retire(first);
	STORE(probe->groups, first);
	groups_switch(first, end, probe->armed);
	report_groups(probe, first, end);
	return error;
}
