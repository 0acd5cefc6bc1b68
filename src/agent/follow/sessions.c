#include "agent/follow/sessions.h"

#include <errno.h>
#include <limits.h>

#include "agent/engine/ask_sites.h"
#include "agent/engine/exceptions.h"
#include "agent/engine/transaction.h"
#include "agent/engine/unstub.h"
#include "agent/follow/disarm.h"
#include "agent/follow/go_runtime.h"
#include "agent/follow/handlers.h"
#include "agent/follow/jumps.h"
#include "agent/follow/libc_hooks.h"
#include "agent/follow/own_system_calls.h"
#include "agent/follow/targets.h"
#include "agent/follow/tidy.h"
#include "agent/methods/collectors.h"
#include "agent/reads/mask_watch.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/sandbox.h"
#include "core/hit/return_stubs.h"
#include "core/patch/trap_safety.h"
#include "core/patch/write_text.h"
#include "core/probes/dlopen_watch.h"
#include "core/probes/guard_heir.h"
#include "core/process/shared_storage.h"
#include "core/resolve/libunwind.h"
#include "core/traps/concealment.h"
#include "core/traps/sigtrap_action.h"
#include "core/traps/trap.h"

#define AHEAD_BYTES (128 << 10) /* so that the first hits need no system call */
#define JUMP_FUNCTIONS 4	/* the last of the usual stand-ins */
#define UNWINDING_NS 2000000	/* for an unwinder that has just read a stub's address to look it up */

static int watch_loader(void);

static int extend_all(void *unused)
{
	(void)unused;
	if (runtime_hides_libraries(&runtime) && (loader_hook() == LOADER_HOOK_NONE || watch_loader()))
		return -ENOTSUP;
	if (stub_supply.mapped && throws_through_libunwind() && return_stubs_withdraw())
		collectors_note_unprobed("returns are missed since it loaded libunwind.so.8, whose exceptions cannot "
					 "cross a return probe");
	EACH_OPEN_COLLECTOR(collector) {
		if (!collector->watches_loader || !link_is_alive(&collector->link))
			continue;
		if (collector->link.settings.handlers_path)
			handlers_catch_output(collector);
		else if (collector_extend(collector) && link_is_alive(&collector->link))
			link_note_unprobed(&collector->link, NULL, probe_last_error());
	}
	if (own_system_calls_watch())
		collectors_note_unprobed(probe_last_error());
	exceptions_watch_landings();
	return 0;
}

static void on_module_loaded(void)
{
	bool has_libunwind = stub_supply.mapped && libunwind_is_listed(program_link_map());
	struct link *link = NULL;

	channels_hold();
	EACH_OPEN_COLLECTOR(collector)
		if ((collector->watches_loader || has_libunwind) && link_is_alive(&collector->link))
			link = &collector->link;
	if (link && agent_transaction(link, false, extend_all, NULL))
		collectors_note_unprobed("a library that it loaded could not be looked at");
	channels_release();
}

struct arming {
	struct collector *collector;
	bool is_stopped;
};

static int watch_loader(void)
{
	enum loader_hook hook = loader_hook();

	if (hook == LOADER_HOOK_DEBUGGER)
		return dlopen_watch_start_as_debugger(loader_breakpoint(), on_module_loaded);
	return hook == LOADER_HOOK_CATCH ? dlopen_watch_start(on_module_loaded) : 0;
}

/* Its system calls are watched before any hit, since a new thread may not start with a clear word otherwise. */
static int prepare_other_runtime(struct collector *collector)
{
	int error = collector->link.settings.handlers_path ? fail(ENOTSUP, LOAD_REFUSAL) : own_system_calls_watch();

	/* A library of a static glibc brings a second libc, with system calls of its own. */
	collector->watches_loader |= runtime.is_static && runtime.libc == LIBC_GLIBC;
	on_hidden_library = on_module_loaded;
	if (error == -ENOENT)
		link_note_unprobed(&collector->link, NULL, "the programs that it runs cannot be followed");
	return error == -ENOENT ? 0 : error;
}

/* In a running process the watch on the loader comes first, so that no library goes away while it is being patched. */
static int attach_probes(const struct arming *arming)
{
	struct collector *collector = arming->collector;
	const struct settings *settings = &collector->link.settings;
	int error = runtime.is_usual || settings->only_plans ? 0 : prepare_other_runtime(collector);

	/* A plan changes no signal's action, and this libc may have no sigaction() to stand in for. */
	if (!runtime.is_usual && settings->only_plans && !own_system_calls_are_watched())
		concealment_use_sigaction(NULL);
	if (!error && arming->is_stopped && !settings->only_plans) {
		error = watch_loader();
		if (!error && loader_is_busy())
			return -EAGAIN;
	}
	if (!error && arming->is_stopped && !settings->only_plans &&
	    (runtime.libc == LIBC_GLIBC || runtime.libc == LIBC_MUSL) && task_shares_storage(runtime.libc == LIBC_MUSL))
		note_shared_storage(collector);
	collector->watches_loader |= settings->handlers_path != 0;
	if (!error && settings->handlers_path)
		handlers_catch_output(collector);
	else if (!error)
		error = collector_extend(collector);
	if (!error && settings->mode == MODE_HEAP && runtime.is_stripped && !collector->probes.size)
		error = fail(ENOTSUP,
			     "it is static and stripped, so its allocator cannot be found; give its addresses, as "
			     "in --alloc '0x4210a0(size:u64)' --free '0x421890(block:ptr)'");
	if (error || settings->only_plans)
		return error;
	collector->is_armed = true;
	if ((collector->watches_loader || stub_supply.mapped) && watch_loader())
		link_note_unprobed(&collector->link, NULL, "the libraries that it loads later cannot be seen");
	if (libc_hooks_start(settings->each_process) || own_system_calls_watch())
		link_note_unprobed(&collector->link, NULL, "the programs that it runs cannot be followed");
	if (collector_runs_handlers(collector) && jumps_start())
		link_note_unprobed(&collector->link, NULL, "its calls of longjmp() and swapcontext() cannot be seen");
	if (collector_runs_handlers(collector) && concealment_holds_actions())
		small_stacks_hold(true);
	exceptions_watch_landings(); /* if that fails, the calls are reported as untimed */
	link_cover(&collector->link, AHEAD_BYTES);
	return 0;
}

/* Each question is a switch to `probe` and back, which a short program notices. */
static void expect_usual_stand_ins(const struct collector *collector)
{
	static const char *const targets[] = {
		"_dl_catch_exception",
		"?libc.so.6:_dl_find_object",
		"?libc.so.6:dl_iterate_phdr",
		"?libc.so.6:__backtrace",
		"libc.so.6:sigaction",
		"libc.so.6:execve",
		"libc.so.6:execveat",
		"libc.so.6:fexecve",
		"libc.so.6:syscall",
		"libc.so.6:prctl",
		"libc.so.6:pthread_setname_np",
		"libc.so.6:vfork",
		"libc.so.6:clone",
		"libc.so.6:posix_spawn",
		"libc.so.6:posix_spawnp",
		"?libc.so.6:longjmp",
		"?libc.so.6:__longjmp_chk",
		"?libc.so.6:setcontext",
		"?libc.so.6:swapcontext",
	};

	named_expect(targets, COUNT_OF(targets) - (collector_runs_handlers(collector) ? 0 : JUMP_FUNCTIONS));
}

static int arm(void *context)
{
	const struct arming *arming = context;
	int error;

	identified_process();
	if (!arming->is_stopped)
		text_hold_open();
	if (!arming->collector->link.settings.only_plans && runtime.is_usual)
		expect_usual_stand_ins(arming->collector);
	error = attach_probes(arming);
	named_expect(NULL, 0);
	text_close();
	return error;
}

int session_arm(struct collector *collector, bool is_stopped)
{
	return collector->is_armed
		       ? 0
		       : agent_transaction(&collector->link, is_stopped, arm, &(struct arming){collector, is_stopped});
}

static bool is_last(const struct collector *leaving)
{
	EACH_OPEN_COLLECTOR(collector)
		if (collector != leaving)
			return false;
	return true;
}

struct detaching {
	struct collector *collector;
	const struct control *control;
};

/*
 * Returns how many calls may still have theirs. A link register may hold one on its way into a tail call, where only
 * `probe` can find it.
 */
static size_t take_back_stubs(const struct control *control)
{
	size_t left = unstub_open_calls() + (!ARCH_CALL_PUSHES && heir_exists() && !control->tried_clearing);

	return control->stacks_are_clear ? 0 : left;
}

static int take_down_hooks(const struct control *control)
{
	bool may_be_on_hop;
	size_t stubbed;
	int error;

	libc_hooks_stop();
	may_be_on_hop = ARCH_PROBES_GO && go_runtime_stop(control->stacks_are_clear);
	jumps_stop();
	exceptions_stop();
	mask_watch_stop();
	small_stacks_hold(false);
	dlopen_watch_stop();
	stubbed = take_back_stubs(control);
	error = stubbed ? 0 : heir_detach();
	if (error)
		return error;
	traps_stop();
	stubbed += may_be_on_hop && !control->stacks_are_clear;
	if (stubbed && !(control->insists && control->tried_clearing))
		return (int)MIN(stubbed, INT_MAX);
	if (!stubbed && !traps_are_handled) {
		nap(stub_supply.mapped ? UNWINDING_NS : 0);
		concealment_stop();
	}
	if (!runtime.is_usual)
		concealment_use_sigaction(NULL);
	own_system_calls_stop();
	return 0;
}

static int detach(void *context)
{
	const struct detaching *detaching = context;
	int result = collector_disarm(detaching->collector);
	bool was_last = is_last(detaching->collector);

	if (!result && was_last)
		result = take_down_hooks(detaching->control);
	if (!result && !collector_close(detaching->collector))
		result = -EAGAIN;
	if (!result && was_last && !probes)
		tidy_up();
	return result == -ETIMEDOUT && !detaching->control->insists ? -EAGAIN : result;
}

int session_detach(struct collector *collector, const struct control *control)
{
	if (!handlers_unload(collector))
		return -EAGAIN;
	return agent_transaction(link_is_alive(&collector->link) ? &collector->link : NULL, true, detach,
				 &(struct detaching){collector, control});
}
