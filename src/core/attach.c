/* A request flows through resolve, plan, build and commit. Only the last touches the program. */
#include "core/attach.h"

#include <stdlib.h>

#include "core/arming.h"
#include "core/error.h"
#include "core/returns.h"

struct probe *probes;
bool probes_changed, probes_all_off;
size_t pending_probes;

static struct probe **probes_end = &probes;
static struct map attached; /* by address, to tell a stale pointer */

static uint64_t newest_serial(void)
{
	uint64_t serial = 0;

	for (const struct module *module = modules; module; module = module->next)
		serial = MAX(serial, module->serial);
	return serial;
}

int probe_extend(struct probe *probe)
{
	struct vec matches = {0};
	int error;

	if (!(probe->opts.flags & PROBE_PENDING) || probe->bound || probe->since == newest_serial())
		return 0;
	error = resolve_target(&probe->target, probe->since, &matches, &probe->bound);
	if (!error)
		error = groups_add(probe, &matches, false);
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

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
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
	error = map_put(&attached, (uintptr_t)probe) ? probe_check_callbacks(probe) : out_of_memory();
	if (!error)
		error = find_matches(probe, request->target, &matches);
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
		error = groups_add(probe, &matches, probe->replacement || !target_is_glob(&probe->target));
	}
	vec_free(&matches);
	if (error) {
		probe_retire(probe);
		return error;
	}
	enlist(probe);
	*request->out = probe;
	__atomic_fetch_and(&probe->off, ~OFF_ATTACHING, __ATOMIC_SEQ_CST);
	groups_switch(probe->groups, NULL, probe->armed);
	return 0;
}

int probe_apply(struct probe *probe)
{
	bool wanted = !LOAD(probe->off), before = probe->armed;
	int error = 0;

	probe->armed = wanted;
	if (wanted != before)
		error = groups_patch(probe, probe->groups, NULL, wanted && !target_is_glob(&probe->target));
	if (error)
		probe->armed = before;
	groups_switch(probe->groups, NULL, probe->armed);
	return error;
}

int probe_remove(struct probe *probe)
{
	uint8_t before = __atomic_fetch_or(&probe->off, OFF_DETACHED, __ATOMIC_SEQ_CST);
	int error = probe_apply(probe);

	if (error) {
		STORE(probe->off, before);
		groups_switch(probe->groups, NULL, probe->armed);
		return error;
	}
	groups_unlink(probe->groups, NULL);
	groups_switch(probe->groups, NULL, false);
	delist(probe);
	return 0;
}
