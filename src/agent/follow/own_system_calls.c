#include "agent/follow/own_system_calls.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/collect/identity.h"
#include "agent/engine/ask_sites.h"
#include "agent/follow/exec.h"
#include "agent/follow/libc_hooks.h"
#include "agent/follow/sandbox_watch.h"
#include "agent/methods/collectors.h"
#include "agent/reads/safe_read.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/raw_signals.h"
#include "agent/runtime/rehearsal.h"
#include "arch/system_calls.h"
#include "base/syscalls.h"
#include "core/hit/hazards.h"
#include "core/hit/thread.h"
#include "core/patch/heap_room.h"
#include "core/probes/probe.h"
#include "core/probes/reclaim.h"
#include "core/traps/concealment.h"
#include "core/traps/faults.h"
#include "core/traps/sigtrap_action.h"

#define SMALL_STACK_BYTES 8192
#define CHILD_WORDS_BYTES 64 /* what a libc puts on a child's stack before the call */

/* A call that is about to be made. */
struct call {
	struct probe_hit *hit;
	long number, arguments[SYSTEM_CALL_ARGUMENTS];
};

struct raw_exec {
	struct exec_call exec;
	const struct call *call;
};

void (*on_hidden_library)(void);

static struct vec watches; /* of struct probe * */
static uint64_t searched;  /* the serial of the last module */
static int registers[COUNT_OF(arch_system_call_registers)];
static bool sees_signals;

static long *word_of(struct probe_hit *hit, size_t index)
{
	size_t size;

	return arch_register((struct frame *)hit, registers[index], &size);
}

/* On some ISAs, going on at another pc takes these. */
static bool can_skip(void)
{
	return !must_suit_shadow_stack() && sandbox_allows(SYS_rt_sigreturn) && sandbox_allows(SYS_sigaltstack) &&
	       sandbox_allows(SYS_rt_sigprocmask);
}

/* Has the program go on as if the instruction had given this result. */
static void skip(const struct call *call, long result)
{
	struct frame *frame = (struct frame *)call->hit;
	const struct site *site = (const struct site *)frame->state.site;

	if (probe_resume_at(call->hit, (const void *)(site->hot.address + arch_system_call_size)) == 0)
		arch_end_system_call(frame, site->patch.original, result);
}

/* A child of vfork() that does not come back must not leave its parent's thread marked. */
static long run_exec(const struct exec_call *exec, char *const *environment)
{
	const struct call *call = ((const struct raw_exec *)exec)->call;
	const long *given = call->arguments;
	struct thread *thread = running_thread();
	uint64_t mark;
	long result;

	while (thread->inner && !thread_runs_hit(thread, call->hit))
		thread = thread->inner;
	mark = __atomic_exchange_n(&thread->hot.mark, 0, __ATOMIC_RELAXED);
	result = call->number == SYS_execve
			 ? arch_syscall(SYS_execve, given[0], given[1], (long)environment, 0, 0, 0)
			 : arch_syscall(SYS_execveat, given[0], given[1], given[2], (long)environment, given[4], 0);
	STORE(thread->hot.mark, mark);
	return result;
}

/* Where the instruction cannot be skipped, it fails once more. */
static void follow_exec(const struct call *call)
{
	bool is_at = call->number == SYS_execveat;
	const long *given = call->arguments + is_at;
	struct raw_exec raw = {{is_at ? (int)call->arguments[0] : AT_FDCWD, (const char *)given[0],
				is_at ? (int)given[3] : 0, (char *const *)given[2], run_exec, (char *const *)given[1]},
			       call};
	long result;

	if (sandbox_allows(SYS_rt_sigprocmask) && !is_readable(align_down(given[0], sizeof *given)))
		return;
	result = exec_followed(&raw.exec);
	if (can_skip())
		skip(call, result);
}

/* musl's posix_spawn() runs its child on a few kilobytes of its own frame, which a hit would overflow. */
static void widen_stack(const struct call *call)
{
	uintptr_t stack = call->arguments[1];
	char *top = stack - (uintptr_t)call->hit->stack_args < SMALL_STACK_BYTES ? thread_child_stack() : NULL;

	if (top)
		*word_of(call->hit, 2) = (long)memcpy(top - CHILD_WORDS_BYTES, (void *)stack, CHILD_WORDS_BYTES);
}

static void before_clone(const struct call *call, uint64_t flags, uintptr_t thread_pointer)
{
	if (!runtime_needs_thread_pointers(&runtime))
		note_clone(flags);
	if (runtime.is_usual)
		return;
	thread_before_clone(flags & CLONE_SETTLS ? thread_pointer : 0,
			    (flags & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS)) == CLONE_VM, before_sharing_thread);
	arch_keep_thread_pointer((struct frame *)call->hit);
	if (call->number == SYS_clone && flags & CLONE_VM && flags & CLONE_VFORK)
		widen_stack(call);
}

static void before_clone3(const struct call *call)
{
	const struct clone_args *given = (const struct clone_args *)call->arguments[0];

	if (call->arguments[1] >= CLONE_ARGS_SIZE_VER0 &&
	    (!sandbox_allows(SYS_rt_sigprocmask) || is_readable((uintptr_t)&given->tls)))
		before_clone(call, given->flags, given->tls);
}

static bool can_read_action(const struct kernel_action *action)
{
	return action && is_readable((uintptr_t)action) && is_readable((uintptr_t)&action->mask);
}

/* With no relay, nothing shows a handler the program's own pc, or sees how much stack it has left. */
static void check_bare_handler(int signal, const struct kernel_action *action)
{
	if (!is_libc_signal(signal) && action->handler != SIG_DFL && action->handler != SIG_IGN &&
	    (action->flags & SA_ONSTACK || (is_fault_signal(signal) && action->flags & SA_SIGINFO)))
		hazard_note(HAZARD_BARE_HANDLER);
}

static void check_bare_handlers(void)
{
	struct kernel_action action;

	for (int signal = 1; signal < NSIG; signal++)
		if (!system_call(SYS_rt_sigaction, signal, 0, (long)&action, sizeof action.mask, 0, 0))
			check_bare_handler(signal, &action);
}

/* The kernel checks the signal and the place for the old action. Whatever it refuses is left to the instruction. */
static void change_action(const struct call *call)
{
	int signal = (int)call->arguments[0];
	const struct kernel_action *given = (const struct kernel_action *)call->arguments[1];
	struct kernel_action *old = (struct kernel_action *)call->arguments[2];
	struct sigaction action, before;

	if (runtime.hides_unwinder && can_read_action(given))
		check_bare_handler(signal, given);
	if (!sees_signals || is_libc_signal(signal))
		return;
	if (!can_skip()) {
		plain_loads_give_up();
		return;
	}
	if (given && !can_read_action(given))
		return;
	if (given)
		action = action_from_kernel(given);
	if (!sigaction_is_changed(signal, given ? &action : NULL) ||
	    system_call(SYS_rt_sigaction, signal, 0, (long)old, call->arguments[3], 0, 0) ||
	    our_sigaction(signal, given ? &action : NULL, &before))
		return;
	if (old)
		*old = action_for_kernel(&before);
	skip(call, 0);
}

/* What libc_hooks.h and reads/mask_watch.h see at the functions of the usual libc. */
static void before_libc_call(const struct call *call)
{
	const long *given = call->arguments;

	switch (call->number) {
#ifdef SYS_vfork
	case SYS_vfork:
		before_clone(call, CLONE_VM | CLONE_VFORK, 0);
		break;
#endif
	case SYS_rt_sigaction:
		change_action(call);
		break;
	case SYS_rt_sigprocmask:
		if (given[1])
			plain_loads_note_masking();
		break;
	case SYS_sigaltstack:
		plain_loads_note_masking();
		break;
	case SYS_brk:
		if (runtime.is_static && runtime.libc == LIBC_GLIBC && heap_is_blocked(given[0]))
			hazard_note(HAZARD_HEAP_BLOCKED);
		break;
	case SYS_exit_group:
		report_before_exit();
		break;
	case SYS_mmap:
		if (runtime_hides_libraries(&runtime) && given[2] & PROT_EXEC && given[3] & MAP_DENYWRITE &&
		    loader_hook() == LOADER_HOOK_NONE)
			on_hidden_library();
		break;
	default:
		break;
	}
}

/* The result is not seen, so a filter that the kernel refuses is obeyed all the same. */
static void on_system_call(struct probe_hit *hit, void *unused)
{
	struct call call = {hit, (int)*word_of(hit, 0)};

	(void)unused;
	for (size_t i = 0; i < SYSTEM_CALL_ARGUMENTS; i++)
		call.arguments[i] = *word_of(hit, 1 + i);
	if (call.number == SYS_prctl && call.arguments[0] == PR_SET_NAME)
		thread_names_changed();
	else if (call.number == SYS_seccomp || call.number == SYS_prctl)
		sandbox_before_call(call.number, call.arguments[0], call.arguments[1], call.arguments[2]);
	else if (call.number == SYS_execve || call.number == SYS_execveat)
		follow_exec(&call);
	else if (call.number == SYS_clone)
		before_clone(&call, call.arguments[0], call.arguments[ARCH_CLONE_TLS_ARGUMENT]);
	else if (call.number == SYS_clone3)
		before_clone3(&call);
	else if (call.number == SYS_userfaultfd || call.number == SYS_ioctl)
		safe_reads_before_call((int)call.number, call.arguments[1]);
	else if (!runtime.is_usual)
		before_libc_call(&call);
}

static bool may_leave_our_sight(int number)
{
	return number == ANY_SYSTEM_CALL || number == SYS_execve || number == SYS_execveat || number == SYS_clone ||
	       number == SYS_clone3 || number == SYS_seccomp || number == SYS_prctl;
}

/* An instruction that no branch fits on goes unwatched. A hook's counter is its call's number. */
static int judge_gaps(const struct probe *probe)
{
	bool has_gap = false;
	int error = 0;

	EACH_GROUP(probe, group) {
		EACH_HOOK_OF_GROUP(group, hook) {
			int number = hook->reason ? (int)hook->counter : NO_SYSTEM_CALL;

			has_gap |= may_leave_our_sight(number);
			if (number == SYS_userfaultfd)
				safe_reads_avoid_lazy_pages();
			if (runtime.is_usual)
				continue;
			if (number == SYS_clone || number == SYS_clone3)
				return fail(ENOTSUP, "no branch fits where its libc starts a thread");
			if (number == SYS_execve || number == SYS_execveat || number == SYS_seccomp)
				error = fail(ENOENT, "no branch fits where its libc runs a program");
			if (number == SYS_rt_sigaction || number == SYS_rt_sigprocmask || number == ANY_SYSTEM_CALL)
				plain_loads_give_up();
			sees_signals &= number != SYS_rt_sigaction;
		}
	}
	if (has_gap && !error)
		hazard_note(HAZARD_UNWATCHED_CALL);
	return error;
}

static int watch(const struct places *places)
{
	struct probe_opts opts = {.on_entry = on_system_call, .flags = PROBE_NO_TRAP};
	struct probe **kept = VEC_PUSH(&watches, struct probe *), *probe = kept ? probe_new(&opts, false, true) : NULL;
	int error;

	if (!probe)
		return out_of_memory();
	for (size_t i = 0; i < COUNT_OF(registers); i++)
		registers[i] = arch_register_number(arch_system_call_registers[i]);
	error = probe_start(probe, places, &(struct places){0}, kept);
	if (error)
		probe_retire(probe);
	return error ? error : judge_gaps(probe);
}

/* A relay is a frame of ours, which an unwinder has to get past. Go's signals are its own runtime's affair. */
int own_system_calls_watch(void)
{
	struct places places = {0};
	bool is_first = !searched && !runtime.is_usual;
	int error = searched < modules_serial ? ask_system_calls(searched, &places) : 0;

	if (is_first && runtime.hides_unwinder && !unstarted_stack)
		check_bare_handlers();
	if (is_first) {
		threads_drop_copied_words();
		sees_signals =
			!runtime.hides_unwinder && runtime.libc != LIBC_GO && (runtime.is_static || places.list.size);
	}
	if (!error && places.list.size)
		error = watch(&places);
	if (is_first)
		concealment_use_sigaction(sees_signals && (!error || error == -ENOENT) ? raw_sigaction : NULL);
	searched = modules_serial;
	places_free(&places);
	return error;
}

bool own_system_calls_are_watched(void)
{
	return searched;
}

void own_system_calls_stop(void)
{
	VEC_EACH(&watches, struct probe *, probe)
		if (*probe)
			probe_remove_and_retire(*probe);
	vec_free(&watches);
	searched = 0;
}
