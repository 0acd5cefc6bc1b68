/* The public calls that only ask. */
#include <stdio.h>

#include "core/api/transaction.h"
#include "core/hit/hazards.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread.h"
#include "core/hit/thread_storage.h"
#include "core/modules/find_functions.h"
#include "core/patch/heap_room.h"
#include "core/probes/hooks.h"
#include "core/probes/probe_list.h"
#include "core/probes/reclaim.h"
#include "core/process/operation.h"
#include "core/resolve/match.h"
#include "core/traps/own_calls.h"

struct query {
	const struct probe *probe;
	size_t index;
	void *answer;
	int (*fill)(const struct query *query);
};

/* A handler may not look at the modules, and gets the last answer. */
static const char *hazard(const struct probe *probe)
{
	if (operation_running() && heap_lacks_room(0))
		hazard_note(HAZARD_HEAP_ROOM);
	if (operation_running() && probe->opts.on_return && !returns_have_ended() && own_calls_may_clone())
		hazard_note(HAZARD_OWN_CLONE);
	return last_hazard();
}

static int answer_info(const struct query *query)
{
	const struct probe *probe = query->probe;
	struct probe_info info = {.hits = probe->unloaded_hits, .hazard = hazard(probe)};

	info.missed = LOAD(probe->missed) + LOAD(unattributed_misses) - probe->unattributed_before;
	EACH_GROUP(probe, group) {
		for (const struct hook *hook = group->hooks; !group->assists && hook < group->hooks + group->count;
		     hook++) {
			info.sites += !hook->reason;
			info.skipped += !!hook->reason;
			info.trap_sites += hook_method(hook) == PROBE_METHOD_TRAP;
			info.hits += hook_hits(hook);
		}
	}
	return copy_out(query->answer, &info, sizeof info, offsetof(struct probe_info, hits), "probe_info");
}

static int answer_site(const struct query *query)
{
	size_t index = query->index;

	EACH_GROUP(query->probe, group) {
		if (!group->assists && index < group->count)
			return hook_describe(&group->hooks[index], query->answer);
		index -= group->assists ? 0 : group->count;
	}
	return fail(ENOENT, "the probe has no site %zu", query->index);
}

/* The library itself frees a probe whose handlers were unloaded. */
static int answer_unless_freed(void *context)
{
	const struct query *query = context;
	const struct probe *retired = retired_probes;

	while (retired && retired != query->probe)
		retired = retired->next;
	return retired || probe_is_attached(query->probe) ? query->fill(query)
							  : fail(EINVAL, "the probe is not attached");
}

static int ask(struct query query)
{
	bool outermost;
	int error;

	if (!query.probe)
		return fail(EINVAL, "the probe is NULL");
	if (!called_from_handler())
		return transaction_run(answer_unless_freed, &query);
	if (operation_running())
		return query.fill(&query);
	outermost = thread_peek(this_thread.self);
	error = query.fill(&query);
	thread_end_peek(this_thread.self, outermost);
	return error;
}

int probe_get_info(const struct probe *probe, struct probe_info *info)
{
	return ask((struct query){probe, 0, info, answer_info});
}

int probe_get_site(const struct probe *probe, size_t index, struct probe_site *site)
{
	return ask((struct query){probe, index, site, answer_site});
}

struct naming {
	uintptr_t address;
	char *name;
	size_t size;
};

static int answer_name(void *context)
{
	const struct naming *naming = context;
	struct module *module = module_at(naming->address);
	int error = module ? functions_load(module) : 0;
	struct function *function = module && !error ? function_at(module, naming->address) : NULL;
	struct match match;
	bool lasting;

	if (!function)
		return error ? error : fail(ENOENT, "no known function holds %p", (void *)naming->address);
	match = match_function(module, function);
	snprintf(naming->name, naming->size, "%s", match_name(&match, &lasting));
	return 0;
}

int probe_symbolize(const void *address, char *name, size_t size)
{
	if (!name || !size)
		return fail(EINVAL, "there is no room for the name");
	if (called_from_handler())
		return fail(EDEADLK, "a handler cannot look up names; keep the address for later");
	return transaction_run(answer_name, &(struct naming){(uintptr_t)address, name, size});
}

const char *probe_version(void)
{
	return VERSION;
}
