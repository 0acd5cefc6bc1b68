#include "agent/engine/transaction.h"

#include "agent/engine/ask.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/rehearsal.h"
#include "core/modules/execute_only.h"
#include "core/modules/loader.h"
#include "core/patch/commit.h"
#include "core/patch/forget_module.h"
#include "core/patch/trap_safety.h"
#include "core/probes/install.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"
#include "core/process/operation.h"
#include "core/process/snapshot.h"
#include "core/traps/concealment.h"
#include "core/traps/trap.h"

struct work {
	struct link *link;
	bool checks_loader;
	int (*run)(void *);
	void *context;
};

static int maps_from_probe(struct maps *maps)
{
	struct reply reply;
	int error = engine_ask(REQUEST_MAPS, NULL, 0, &reply);

	if (!error)
		error = vec_append(&maps->text, reply.message.at, reply.message.left) ? maps_parse(maps) : -ENOMEM;
	reply_end(&reply);
	return error;
}

static int run_up_to_date(void *context)
{
	static const struct module_watcher watcher = {patches_present, probes_forget_module};
	const struct work *work = context;
	int error;

	if (work->checks_loader && loader_is_busy())
		return -EAGAIN;
	engine_link = work->link;
	before_arming = concealment_start;
	before_first_trap = traps_start;
	traps_lack_libc = !runtime.is_usual;
	snapshot_maps_from_outside = maps_from_probe;
	loader_view_refresh(!unstarted_stack);
	error = modules_refresh(&watcher);
	if (!error)
		error = work->checks_loader && loader_is_busy() ? -EAGAIN : work->run(work->context);
	if (!trap_site_count)
		traps_stop();
	free_retired();
	execute_only_close();
	engine_link = NULL;
	return error;
}

int agent_transaction(struct link *link, bool checks_loader, int (*work)(void *), void *context)
{
	return operation_run(run_up_to_date, &(struct work){link, checks_loader, work, context});
}
