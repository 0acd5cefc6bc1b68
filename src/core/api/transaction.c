#include "core/api/transaction.h"

#include "base/libc_interface.h"
#include "core/api/by_target.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread.h"
#include "core/hit/thread_storage.h"
#include "core/modules/execute_only.h"
#include "core/modules/loader.h"
#include "core/musl/find_object.h"
#include "core/patch/commit.h"
#include "core/patch/forget_module.h"
#include "core/patch/plan_batch.h"
#include "core/patch/trap_safety.h"
#include "core/probes/classify.h"
#include "core/probes/dlopen_watch.h"
#include "core/probes/hooks.h"
#include "core/probes/install.h"
#include "core/probes/lasting_guards.h"
#include "core/probes/probe.h"
#include "core/probes/probe_list.h"
#include "core/probes/reclaim.h"
#include "core/probes/stand_ins.h"
#include "core/process/operation.h"
#include "core/resolve/libunwind.h"
#include "core/traps/concealment.h"
#include "core/traps/own_calls.h"
#include "core/traps/trap.h"
#include "core/unwind/own_objects.h"
#include "core/unwind/read_frame.h"

bool handler_runs_above(void *caller_sp)
{
	return operation_running() || (this_thread.self && thread_in_handler(this_thread.self, (uintptr_t)caller_sp));
}

static void module_gone(struct module *module)
{
	for (struct probe *probe = probes; probe; probe = probe->next) {
		if (probe_runs_code_of(probe, module)) {
			__atomic_fetch_or(&probe->off, OFF_DETACHED, __ATOMIC_SEQ_CST);
			STORE(probes_changed, true);
		}
	}
	probes_forget_module(module);
}

static void follow_handlers(void)
{
	if (!__atomic_exchange_n(&probes_changed, false, __ATOMIC_ACQ_REL))
		return;
	for (struct probe *probe = probes, *next; probe; probe = next) {
		next = probe->next;
		if (LOAD(probe->off) & OFF_DETACHED ? probe_remove_and_retire(probe) : probe_apply(probe))
			STORE(probes_changed, true);
	}
}

void transaction_on_load(void)
{
	transaction_run(NULL, NULL);
}

/* Return probes alone are no reason to make each dlopen() an operation. */
static void look_for_libunwind(void)
{
	if (libunwind_is_listed(loader_debug->r_map))
		transaction_on_load();
}

static void before_clone(struct probe_hit *hit, void *unused)
{
	(void)unused;
	returns_end_for_clone(probe_arg(hit, 2));
}

static void watch_clone(void)
{
	static const struct stand_in function = {"libc.so.6:clone", .on_entry = before_clone};
	static struct probe *probe;

	stand_ins_attach(&function, 1, &probe);
}

static bool has_unasked_trap(const struct probe *probe)
{
	if (probe->opts.flags & PROBE_FORCE_TRAP || !probe->armed)
		return false;
	EACH_GROUP(probe, group)
		EACH_HOOK_OF_GROUP(group, hook)
			if (hook_method(hook) == PROBE_METHOD_TRAP)
				return true;
	return false;
}

/* Its count stays as it is, and one miss stands for the hits to come. */
static void note_dropped_trap(const struct hook *hook, void *unused)
{
	const struct module_hooks *group = hook->group;

	(void)unused;
	if (group->bases && group->on)
		group->bases[hook - group->hooks] += threads_count(hook->site->hot.id);
	probe_miss(hook->group->probe);
}

/* The kernel kills a thread that meets a trap with SIGTRAP blocked. */
static void drop_unsafe_traps(void)
{
	static const char why[] = "its trap was removed when a library came that may block SIGTRAP past libc; "
				  "PROBE_FORCE_TRAP keeps it";
	static uint64_t checked; /* a serial */
	int error = 0;

	for (struct probe *probe = trap_site_count && checked != modules_serial ? probes : NULL; probe;
	     probe = probe->next)
		if (has_unasked_trap(probe) && own_calls_may_block_traps())
			error |= hooks_drop_traps(probe, refuse(ENOTSUP, why), note_dropped_trap, NULL);
	if (!error)
		checked = modules_serial;
}

struct work {
	int (*run)(void *);
	void *context;
};

static int run_up_to_date(void *context)
{
	static const struct module_watcher watcher = {patches_present, module_gone};
	const struct work *work = context;
	int error;

	own_objects_start(loader_debug->r_map);
	if (LIBC_IS_MUSL)
		frames_are_read = true;
	before_arming = concealment_start; /* for good, since a thread may be in a detour at any later time */
	before_disarming = guards_keep;
	before_first_trap = traps_start;
	traps_may_be_blocked = own_calls_may_block_traps;
	error = LIBC_IS_MUSL ? objects_refresh() : 0;
	if (!error)
		error = modules_refresh(&watcher);
	if (stub_supply.mapped && !work->run && throws_through_libunwind())
		return_stubs_withdraw();
	follow_handlers();
	patch_leftovers();
	drop_unsafe_traps();
	/* A new module that could not be probed is tried again at the next operation, and unseen until then. */
	for (struct probe *probe = pending_probes ? probes : NULL; probe; probe = probe->next)
		if ((probe_extend(probe) || error) && !work->run && probe->opts.flags & PROBE_PENDING)
			probe_miss(probe);
	if (!error && work->run)
		error = work->run(work->context);
	guards_drop_if_unneeded();
	if (stub_supply.mapped)
		watch_clone();
	if (LIBC_IS_MUSL || trap_site_count)
		dlopen_watch_start(transaction_on_load); /* for objects_refresh() and drop_unsafe_traps() */
	else if (!pending_probes && stub_supply.mapped)
		dlopen_watch_start(look_for_libunwind);
	else if (!pending_probes)
		dlopen_watch_stop();
	if (!trap_site_count)
		traps_stop();
	free_retired();
	execute_only_close();
	return error;
}

int transaction_run(int (*work)(void *), void *context)
{
	return operation_run(run_up_to_date, &(struct work){work, context});
}
