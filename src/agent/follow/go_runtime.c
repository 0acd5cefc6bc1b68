#include "agent/follow/go_runtime.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "agent/collect/identity.h"
#include "agent/engine/ask_sites.h"
#include "agent/follow/exec.h"
#include "agent/follow/libc_hooks.h"
#include "agent/follow/sandbox_watch.h"
#include "agent/go/go_calls.h"
#include "agent/go/go_hit.h"
#include "agent/go/go_signals.h"
#include "agent/go/go_threads.h"
#include "agent/reads/safe_read.h"
#include "agent/runtime/loader_view.h"
#include "base/syscalls.h"
#include "core/patch/surroundings.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"

struct agent_range go_runtime_module;
static struct probe *watches[GO_WATCHES];

/* A function that has recovered from a panic goes on with a call of deferreturn(). */
static void on_deferred_return(struct probe_hit *hit, void *unused)
{
	(void)unused;
	go_leave_calls_here(hit);
}

static void on_goroutine_end(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	go_leave_all_calls();
	goroutine_forget(running_thread()->goroutine);
}

/* The scheduler's functions do not return. It starts each time from the top of the system stack. */
static void on_schedule(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	if (!running_thread()->goroutine->id)
		go_leave_all_calls();
}

/* A child of vfork() that succeeds never comes back to end the hit, and its parent goes on with the same block. */
static long run_exec(const struct exec_call *call, char *const *environment)
{
	struct thread *thread = running_thread();
	struct goroutine *goroutine = thread->goroutine;
	uint64_t mark = thread->hot.mark;
	uintptr_t stack = thread->stack;
	long result;

	thread->goroutine = NULL;
	thread->stack = 0;
	STORE(thread->hot.mark, 0);
	result = call->directory == AT_FDCWD && !call->flags
			 ? arch_syscall(SYS_execve, (long)call->path, (long)call->arguments, (long)environment, 0, 0, 0)
			 : arch_syscall(SYS_execveat, call->directory, (long)call->path, (long)call->arguments,
					(long)environment, call->flags, 0);
	STORE(thread->hot.mark, mark);
	thread->goroutine = goroutine;
	thread->stack = stack;
	return result;
}

static void keep_traps_coming(struct frame *frame, uint64_t *argument)
{
	uint64_t *mask = &go_stack_above(frame)->signal_mask;

	if (*argument && safe_load(*argument, sizeof *mask, mask)) {
		*mask &= ~SIGNAL_BIT(SIGTRAP);
		*argument = (uintptr_t)mask;
	}
}

/* If the program cannot be run, the caller's own system call fails in the same way. */
static ALWAYS_INLINE void before_system_call(struct frame *frame, uint64_t *word(struct frame *, unsigned))
{
	long number = (int)*word(frame, 0), a = (long)*word(frame, 1), b = (long)*word(frame, 2);
	long c = (long)*word(frame, 3);

	if (number == SYS_seccomp || number == SYS_prctl)
		sandbox_before_call(number, a, b, c);
	if (number == SYS_prctl && a == PR_SET_NAME)
		thread_names_changed();
	if (number == SYS_rt_sigprocmask && a != SIG_UNBLOCK && LOAD(go_sites_need_signals))
		keep_traps_coming(frame, word(frame, 2));
	if (number == SYS_execve)
		exec_followed(&(struct exec_call){AT_FDCWD, (const char *)a, 0, (char *const *)c, run_exec,
						  (char *const *)b});
	if (number == SYS_execveat)
		exec_followed(&(struct exec_call){(int)a, (const char *)b, (int)*word(frame, 5),
						  (char *const *)*word(frame, 4), run_exec, (char *const *)c});
}

static void on_system_call(struct probe_hit *hit, void *unused)
{
	(void)unused;
	before_system_call((struct frame *)hit, frame_go_argument);
}

static void on_system_call_instruction(struct probe_hit *hit, void *unused)
{
	(void)unused;
	before_system_call((struct frame *)hit, frame_go_system_word);
}

static void on_exit_call(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	report_before_exit();
}

static probe_handler *const handlers[GO_WATCHES] = {
	[GO_RECOVERS] = on_deferred_return,
	[GO_ENDS_GOROUTINE] = on_goroutine_end,
	[GO_SCHEDULES] = on_schedule,
	[GO_FORKS] = before_sharing_thread,
	[GO_MAKES_SYSTEM_CALL] = on_system_call,
	[GO_EXITS] = on_exit_call,
	[GO_ENTERS_KERNEL] = on_system_call_instruction,
};

static bool is_wanted(enum go_watch watch, const struct collector *collector, const struct go_answer *answer)
{
	switch (watch) {
	case GO_RECOVERS:
	case GO_ENDS_GOROUTINE:
		return answer->keeps_calls || collector->link.settings.has_filter;
	case GO_SCHEDULES:
		return answer->keeps_runtime_calls;
	case GO_EXITS:
		return collector->link.settings.each_process;
	default:
		return watch != GO_FINDS_G && watch != GO_ENTERS_KERNEL_UNSEEN;
	}
}

static int attach(enum go_watch watch, const struct sites *sites)
{
	struct probe_opts opts = {.on_entry = handlers[watch], .flags = PROBE_NO_TRAP};
	struct places places = {0};
	struct probe *probe = NULL;
	int error = 0;

	for (const struct site_answer *site = sites->list; !error && site < sites->list + sites->head->site_count;
	     site++) {
		struct place place = place_of(sites, site);

		place.name = "Go's runtime";
		place.data = (void *)&go_signal_handler;
		if (site->function == watch)
			error = places_add(&places, place, NULL, NULL);
	}
	if (!error && places.list.size && !(probe = probe_new(&opts, !opts.on_entry, true)))
		error = out_of_memory();
	if (probe) {
		probe->strict = watch != GO_ENTERS_KERNEL;
		probe->entry_path = ARCH_INTEGER_PATH;
		probe->runs_last = watch != GO_RECOVERS;
		error = probe_start(probe, &places, &(struct places){0}, &watches[watch]);
	}
	if (probe && error)
		probe_retire(probe);
	places_free(&places);
	return error;
}

static uintptr_t address_of(enum go_watch watch, const struct sites *sites)
{
	for (const struct site_answer *site = sites->list; site < sites->list + sites->head->site_count; site++)
		if (site->function == watch)
			return place_of(sites, site).address;
	return 0;
}

static bool sees_all_system_calls(const struct sites *sites)
{
	if (watches[GO_ENTERS_KERNEL])
		EACH_GROUP(watches[GO_ENTERS_KERNEL], group)
			EACH_HOOK_OF_GROUP(group, hook)
				if (hook->reason)
					return false;
	return !address_of(GO_ENTERS_KERNEL_UNSEEN, sites);
}

static int watch_all(struct collector *collector, const struct go_answer *answer, const struct sites *sites)
{
	const char *why = address_of(GO_HANDLES_SIGNALS, sites)
				  ? go_threads_start(answer, address_of(GO_FINDS_G, sites))
				  : "its Go runtime has no signal handler that is known";
	int error = why ? fail(ENOTSUP, "%s", why) : 0;
	const struct module *module = module_at(address_of(GO_HANDLES_SIGNALS, sites));

	if (module)
		go_runtime_module = (struct agent_range){module->low, module->high};
	go_signals_prepare();
	for (enum go_watch watch = 0; !error && watch < GO_WATCHES && !collector->link.settings.only_plans; watch++)
		if (!watches[watch] && is_wanted(watch, collector, answer))
			error = attach(watch, sites);
	if (!error && !collector->link.settings.only_plans && !sees_all_system_calls(sites))
		link_note_unprobed(&collector->link, NULL,
				   "its assembly has a system call that cannot be watched, so an exec or a seccomp "
				   "filter from there is not seen");
	return error;
}

int go_runtime_start(struct collector *collector, const struct go_answer *answer)
{
	struct sites sites;
	int error;

	if (!answer->id_in_g)
		return 0;
	if (!answer->has_cgo && runtime.libc != LIBC_GO && runtime.libc != LIBC_NONE)
		return fail(ENOTSUP, "it has loaded a C library, and its Go runtime was built to use none");
	error = ask_own_sites(GO_RUNTIME_NAME, &sites);
	if (!error)
		error = watch_all(collector, answer, &sites);
	sites_free(&sites);
	return error;
}

/* The signal handler's is the first to come, and the last to go. */
bool go_runtime_stop(bool threads_are_clear)
{
	bool needs_signals = go_sites_need_signals && !threads_are_clear;

	for (size_t watch = GO_WATCHES; watch--;)
		if (watches[watch] && !(watch == GO_HANDLES_SIGNALS && needs_signals) &&
		    !probe_remove_and_retire(watches[watch]))
			watches[watch] = NULL;
	return watches[GO_HANDLES_SIGNALS] && needs_signals;
}
