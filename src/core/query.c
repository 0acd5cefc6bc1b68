/* The public calls that only ask. */
#include <stdio.h>

#include "core/attach.h"
#include "core/error.h"
#include "core/group.h"
#include "core/operation.h"

struct query {
	const struct probe *probe;
	size_t index;
	void *answer;
	int (*fill)(const struct query *query);
};

static int answer_info(const struct query *query)
{
	const struct probe *probe = query->probe;
	struct probe_info info = {.hits = probe->unloaded_hits};

	info.missed = LOAD(probe->missed) + LOAD(unattributed_misses) - probe->unattributed_before;
	EACH_GROUP(probe, group) {
		for (const struct hook *hook = group->hooks; !group->guards && hook < group->hooks + group->count;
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
		if (!group->guards && index < group->count)
			return hook_describe(&group->hooks[index], query->answer);
		index -= group->guards ? 0 : group->count;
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
		return with_probes(answer_unless_freed, &query);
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
	return with_probes(answer_name, &(struct naming){(uintptr_t)address, name, size});
}
