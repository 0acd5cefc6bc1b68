/* What each operation does before and after its own work: follows the loader, and finishes what handlers asked for. */
#include "core/attach.h"
#include "core/group.h"
#include "core/operation.h"
#include "core/patch.h"
#include "core/runtimes.h"
#include "core/trap.h"

static struct probe *loader_probe;

static void drop_groups_in(struct probe *probe, const struct module *module)
{
	for (struct group **link = &probe->groups, *group; (group = *link);) {
		if (group->module != module) {
			link = &group->next;
			continue;
		}
		EACH_HOOK_OF_GROUP(group, hook) {
			probe->unloaded_hits += hook_hits(hook);
			if (!hook->reason)
				site_unlink(hook);
		}
		probe->bound &= group->guards;
		STORE(*link, group->next);
		group->module = NULL;
		group_retire(group);
	}
}

static void module_gone(struct module *module)
{
	for (struct probe *probe = probes; probe; probe = probe->next) {
		drop_groups_in(probe, module);
		if (probe_runs_code_of(probe, module)) {
			__atomic_fetch_or(&probe->off, OFF_DETACHED, __ATOMIC_SEQ_CST);
			STORE(probes_changed, true);
		}
	}
	patches_forget(module);
	runtimes_forget(module);
}

static int remove_unseen(struct probe *probe)
{
	int error = probe_remove(probe);

	if (!error)
		probe_retire(probe);
	return error;
}

static void follow_handlers(void)
{
	if (!__atomic_exchange_n(&probes_changed, false, __ATOMIC_ACQ_REL))
		return;
	for (struct probe *probe = probes, *next; probe; probe = next) {
		next = probe->next;
		if (LOAD(probe->off) & OFF_DETACHED ? remove_unseen(probe) : probe_apply(probe))
			STORE(probes_changed, true);
	}
}

static int (*loader_catch_exception)(void *exception, void (*work)(void *), void *argument);

/*
 * The loader runs each dlopen()'s constructors through this function, with no exception to catch into. A handler in its
 * place would miss a dlopen() by a muted thread, or by another handler.
 */
static int catch_exception(void *exception, void (*work)(void *), void *argument)
{
	if (!exception && !operation_running())
		with_probes(NULL, NULL);
	return loader_catch_exception(exception, work, argument);
}

int watch_loader(void)
{
	struct attach_request request = {
		.target = "_dl_catch_exception",
		.opts = {.flags = PROBE_NO_TRAP},
		.replacement = (void *)catch_exception,
		.original = (void **)&loader_catch_exception,
		.internal = true,
		.out = &loader_probe,
	};

	return loader_probe ? 0 : probe_create(&request);
}

static void stop_unneeded_watch(void)
{
	if (!pending_probes && loader_probe && !remove_unseen(loader_probe))
		loader_probe = NULL;
}

struct work {
	int (*run)(void *);
	void *context;
};

static int run_with_upkeep(void *context)
{
	static const struct module_watcher watcher = {patches_present, module_gone};
	const struct work *work = context;
	int error = modules_refresh(&watcher);

	follow_handlers();
	/* A new module that could not be probed is tried again at the next operation, and unseen until then. */
	for (struct probe *probe = pending_probes ? probes : NULL; probe; probe = probe->next)
		if ((probe_extend(probe) || error) && !work->run && probe->opts.flags & PROBE_PENDING)
			probe_miss(probe);
	if (!error && work->run)
		error = work->run(work->context);
	stop_unneeded_watch();
	if (!trap_site_count)
		traps_stop();
	free_retired();
	return error;
}

int with_probes(int (*work)(void *), void *context)
{
	return operation_run(run_with_upkeep, &(struct work){work, context});
}
