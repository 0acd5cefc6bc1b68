/* A request flows through resolve, plan, build and commit. Only the last touches the program. */
#include "core/attach.h"

#include <stdlib.h>

#include "core/callers.h"
#include "core/error.h"
#include "core/group.h"
#include "core/patch.h"
#include "core/returns.h"
#include "core/trap.h"

struct probe *probes;
bool probes_changed, probes_all_off;
size_t pending_probes;

static struct probe **probes_end = &probes;
static struct map attached; /* by address, to tell a stale pointer */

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

/* These take the groups from `first` up to `end`. */
#define EACH_HOOK(first, end, hook)                                                  \
	for (struct group *group_ = (first); group_ != (end); group_ = group_->next) \
		EACH_HOOK_OF_GROUP(group_, hook)

/* NOLINTNEXTLINE(misc-no-recursion): traps need probes of our own, which never need traps */
static int patch_groups(struct probe *probe, struct group *first, struct group *end, bool strict)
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

static void switch_groups(struct group *first, struct group *end, bool on)
{
	for (struct group *group = first; group != end; group = group->next)
		group_switch(group, on);
	EACH_HOOK(first, end, hook) {
		if (on && !hook->reason)
			hook->method = hook->site->hot.method;
		site_refresh(hook->site);
	}
}

static void unlink_groups(struct group *first, struct group *end)
{
	EACH_HOOK(first, end, hook)
		if (!hook->reason)
			site_unlink(hook);
}

static const char *replacement_conflict(const struct hook *hook)
{
	if (!hook->site->hot.entry)
		return "only a whole function can be replaced";
	EACH_HOOK_OF_SITE(hook->site, other)
		if (other->group->probe->replacement)
			return "it is replaced already";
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

/* NOLINTNEXTLINE(misc-no-recursion): see patch_groups() */
static int add_matches(struct probe *probe, struct vec *matches, bool strict)
{
	struct group *end = probe->groups, *first = end;
	struct vec guards = {0};
	int error = probe->opts.on_return ? check_returns(matches, &guards) : 0;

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
			error = (probe->armed ? patch_groups : preview_groups)(probe, first, end, strict);
		if (error) {
			unlink_groups(first, end);
			switch_groups(first, end, false);
		}
	}
	for (; error && first != end; first = first->next)
		group_retire(first);
	STORE(probe->groups, first);
	switch_groups(first, end, probe->armed);
	report_groups(probe, first, end);
	return error;
}

static uint64_t newest_serial(void)
{
	uint64_t serial = 0;

	for (const struct module *module = modules; module; module = module->next)
		serial = MAX(serial, module->serial);
	return serial;
}

static void drop_known(const struct probe *probe, struct vec *matches)
{
	struct match *kept = matches->data;

	VEC_EACH(matches, struct match, match) {
		const struct site *site = site_find(match->address);
		const struct hook *hook = site ? site->hooks : NULL;

		while (hook && (hook->group->probe != probe || hook->group->guards))
			hook = hook->next;
		if (!hook)
			*kept++ = *match;
	}
	matches->size = (char *)kept - (char *)matches->data;
}

int probe_extend(struct probe *probe)
{
	struct vec matches = {0};
	int error;

	if (!(probe->opts.flags & PROBE_PENDING) || probe->bound || probe->since == newest_serial())
		return 0;
	error = resolve_target(&probe->target, probe->since, &matches, &probe->bound);
	drop_known(probe, &matches);
	if (!error)
		error = add_matches(probe, &matches, false);
	if (!error)
		probe->since = newest_serial();
	vec_free(&matches);
	return error;
}

/* Whether a module that is loaded later could match. A module that is named and loaded has had its say. */
static bool may_match_later(const struct target *target)
{
	if (!target->module.text)
		return target->provider.text || (target->name.text && !target->name.is_glob);
	for (const struct module *module = modules; module && !target->module.is_glob; module = module->next)
		if (target_covers(target, module))
			return false;
	return true;
}

static int find_matches(struct probe *probe, const char *text, struct vec *matches)
{
	struct target_fault fault;
	int error;

	if (!text)
		return resolve_address((uintptr_t)probe->opts.address, matches);
	error = target_parse(text, &probe->target, &fault);
	if (error)
		return error == -ENOMEM ? out_of_memory() : fail(EINVAL, "bad target \"%.150s\": %s", text, fault.why);
	error = resolve_target(&probe->target, 0, matches, &probe->bound);
	if (!error && !matches->size && !(probe->opts.flags & PROBE_PENDING && may_match_later(&probe->target)))
		error = fail_no_match(&probe->target);
	return error;
}

/* The main program and libc stay, so a target that lies only in them has nothing to wait for. */
static bool needs_loader(const struct probe *probe, const struct vec *matches)
{
	if (!(probe->opts.flags & PROBE_PENDING))
		return false;
	VEC_EACH(matches, const struct match, match)
		if (match->named_by && !match->named_by->is_main && !module_is_system(match->named_by))
			return true;
	return !probe->bound && may_match_later(&probe->target);
}

bool probe_is_attached(const struct probe *probe)
{
	return map_get(&attached, (uintptr_t)probe);
}

static void set_attached(const struct probe *probe, bool now)
{
	*map_put(&attached, (uintptr_t)probe) = now;
	if (probe->opts.flags & PROBE_PENDING)
		pending_probes += now ? 1 : -1;
}

static void enlist(struct probe *probe)
{
	probe->link = probes_end;
	*probes_end = probe;
	probes_end = &probe->next;
	set_attached(probe, true);
}

static void delist(struct probe *probe)
{
	*probe->link = probe->next;
	*(probe->next ? &probe->next->link : &probes_end) = probe->link;
	set_attached(probe, false);
}

/* NOLINTNEXTLINE(misc-no-recursion): see patch_groups() */
int probe_create(const struct attach_request *request)
{
	const struct probe_opts *opts = &request->opts;
	struct probe *probe = calloc(1, sizeof *probe);
	struct vec matches = {0};
	int error;

	if (!probe)
		return out_of_memory();
	probe->opts = *opts;
	probe->replacement = request->replacement;
	probe->original = request->original;
	probe->internal = request->internal;
	probe->counts = !opts->on_entry && !opts->on_return && !opts->on_after && !request->replacement;
	probe->off =
		(opts->flags & PROBE_DISABLED ? OFF_DISABLED : 0) | (probes_all_off && !probe->internal ? OFF_ALL : 0);
	probe->armed = !probe->off;
	probe->off |= OFF_ATTACHING;
	probe->unattributed_before = LOAD(unattributed_misses);
	probe->since = newest_serial();
	error = map_put(&attached, (uintptr_t)probe) ? find_matches(probe, request->target, &matches) : out_of_memory();
	if (!error && !needs_loader(probe, &matches))
		probe->opts.flags &= ~PROBE_PENDING;
	if (!error && probe->opts.flags & PROBE_PENDING)
		error = watch_loader();
	if (!error && opts->on_return)
		error = returns_start();
	if (!error && opts->thread_counters)
		error = counter_set_take(probe);
	if (!error) {
		probe_classify(probe);
		error = add_matches(probe, &matches, !target_is_glob(&probe->target));
	}
	vec_free(&matches);
	if (error) {
		probe_retire(probe);
		return error;
	}
	enlist(probe);
	*request->out = probe;
	__atomic_fetch_and(&probe->off, ~OFF_ATTACHING, __ATOMIC_SEQ_CST);
	switch_groups(probe->groups, NULL, probe->armed);
	return 0;
}

int probe_apply(struct probe *probe)
{
	bool wanted = !LOAD(probe->off), before = probe->armed;
	int error = 0;

	probe->armed = wanted;
	if (wanted != before)
		error = patch_groups(probe, probe->groups, NULL, wanted && !target_is_glob(&probe->target));
	if (error)
		probe->armed = before;
	switch_groups(probe->groups, NULL, probe->armed);
	return error;
}

int probe_remove(struct probe *probe)
{
	uint8_t before = __atomic_fetch_or(&probe->off, OFF_DETACHED, __ATOMIC_SEQ_CST);
	int error = probe_apply(probe);

	if (error) {
		STORE(probe->off, before);
		switch_groups(probe->groups, NULL, probe->armed);
		return error;
	}
	unlink_groups(probe->groups, NULL);
	switch_groups(probe->groups, NULL, false);
	delist(probe);
	return 0;
}
