#include "core/traps/sigtrap_action.h"

#include "base/file.h"
#include "core/hit/hazards.h"
#include "core/hit/thread_storage.h"
#include "core/process/operation.h"
#include "core/traps/fault_catcher.h"
#include "core/traps/faults.h"
#include "core/traps/signal_relays.h"
#include "core/traps/watched_functions.h"

static signal_handler *our_handler;

/* Whether the kernel has our actions. It changes under the lock, and only while sigaction() is replaced. */
static bool holding;

/* From before the actions are taken until after they are given back. */
static bool wants_traps, wants_catcher;

/* The program's action. A writer fills the other one and then switches, so that a signal handler can read it. */
static struct sigaction actions[2];
static unsigned action_now;

static struct probe *mask_probe, *watch_probe, *exec_probe;

static int set_program_action(const struct sigaction *action)
{
	struct sigaction ours = {.sa_sigaction = our_handler, .sa_flags = SA_SIGINFO | SA_NODEFER};
	unsigned next = !LOAD(action_now);
	int result;

	ours.sa_flags |= action->sa_handler == SIG_IGN ? SA_RESTART : action->sa_flags & (SA_ONSTACK | SA_RESTART);
#ifndef AGENT
	/* After an exec() there would be nobody to tell. */
	if (action->sa_handler == SIG_IGN)
		hazard_note(HAZARD_IGNORED_TRAP);
#endif
	actions[next] = *action;
	STORE(action_now, next);
	probe_mute();
	result = libc_sigaction(SIGTRAP, &ours, NULL);
	probe_unmute();
	return result;
}

static struct sigaction program_action(void)
{
	const struct vfork_child *child = vfork_child(false);
	struct sigaction action = actions[LOAD(action_now)];

	if (child && child->has_action) {
		action.sa_handler = child->handler;
		action.sa_flags = child->flags;
		*set_bits(&action.sa_mask) = child->mask;
	}
	return action;
}

static void set_child_action(struct vfork_child *child, const struct sigaction *action)
{
	child->handler = action->sa_handler;
	child->flags = action->sa_flags;
	child->mask = *set_bits(&action->sa_mask);
	child->has_action = true;
}

static int change_action(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct vfork_child *child;

	if (signal != SIGTRAP || !holding)
		return action_change(signal, action, old);
	*old = program_action();
	child = action ? vfork_child(true) : NULL;
	if (child)
		set_child_action(child, action);
	else if (action)
		set_program_action(action);
	return 0;
}

/* The program's memory may fault, so it is not touched under the lock. */
static int change_with_lock(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction given = action ? *action : (struct sigaction){0}, before;
	struct actions_lock lock = actions_lock();
	int result = change_action(signal, action ? &given : NULL, &before);

	actions_unlock(lock);
	if (old && !result)
		*old = before;
	return result;
}

bool sigaction_is_changed(int signal, const struct sigaction *action)
{
	return LOAD(wants_traps) || LOAD(wants_catcher) || is_fault_signal(signal) ||
	       relays_watch_stack(signal, action);
}

int our_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
	return sigaction_is_changed(signal, action) ? change_with_lock(signal, action, old)
						    : libc_sigaction(signal, action, old);
}

static int hold_actions(void)
{
	struct actions_lock lock = actions_lock();
	struct sigaction action;
	int error = action_change(SIGTRAP, NULL, &action) ? -1 : set_program_action(&action);

	holding = !error;
	if (holding)
		relays_want(FOR_TRAPS, true);
	actions_unlock(lock);
	return error;
}

static void release_actions(void)
{
	struct actions_lock lock = actions_lock();

	relays_want(FOR_TRAPS, false);
	action_change(SIGTRAP, &actions[action_now], NULL);
	holding = false;
	actions_unlock(lock);
}

/* The child of posix_spawn() drops each handler past sigaction(), and so ours, whether or not it was asked to. */
static bool is_to_stay_ignored(uintptr_t handler)
{
	return handler == (uintptr_t)our_handler ||
	       (handler == (uintptr_t)SIG_DFL && is_vfork_child() && !this_thread.spawn_resets_trap);
}

/* With SIGTRAP ignored, any other thread would die at its next trap. */
struct before_exec signals_before_exec(void)
{
	static const uintptr_t ignoring[KERNEL_ACTION_WORDS] = {(uintptr_t)SIG_IGN};
	struct before_exec before = {0};

	if (LOAD(holding) && program_action().sa_handler == SIG_IGN &&
	    !system_call(SYS_rt_sigaction, SIGTRAP, 0, (long)before.action, sizeof(uint64_t), 0, 0) &&
	    is_to_stay_ignored(before.action[0])) {
		before.has_ignored = (is_vfork_child() || is_only_thread()) &&
				     !system_call(SYS_rt_sigaction, SIGTRAP, (long)ignoring, 0, sizeof(uint64_t), 0, 0);
		if (!before.has_ignored)
			hazard_note(HAZARD_IGNORED_TRAP);
	}
	before.has_blocked = trap_block_for_exec();
	return before;
}

long signals_after_exec(const struct before_exec *before, long result)
{
	if (before->has_ignored)
		system_call(SYS_rt_sigaction, SIGTRAP, (long)before->action, 0, sizeof(uint64_t), 0, 0);
	if (before->has_blocked)
		trap_unblock_in_kernel();
	return result;
}

#ifdef AGENT
/* It stands in for these anyway. */
static void watch_exec(void)
{
}
#else
static struct {
	int (*execve)(const char *, char *const[], char *const[]);
	int (*execveat)(int, const char *, char *const[], char *const[], int);
	int (*fexecve)(int, char *const[], char *const[]);
} libc;

static int our_execve(const char *path, char *const arguments[], char *const environment[])
{
	struct before_exec before = signals_before_exec();

	return (int)signals_after_exec(&before, libc.execve(path, arguments, environment));
}

static int our_execveat(int directory, const char *path, char *const arguments[], char *const environment[], int flags)
{
	struct before_exec before = signals_before_exec();

	return (int)signals_after_exec(&before, libc.execveat(directory, path, arguments, environment, flags));
}

static int our_fexecve(int fd, char *const arguments[], char *const environment[])
{
	struct before_exec before = signals_before_exec();

	return (int)signals_after_exec(&before, libc.fexecve(fd, arguments, environment));
}

/* A program may replace these too. Where it has done so first, traps do without them. */
static void watch_exec(void)
{
	static const struct stand_in functions[] = {
		{"libc.so.6:execve", {(void *)our_execve, (void **)&libc.execve}},
		{"?libc.so.6:execveat", {(void *)our_execveat, (void **)&libc.execveat}},
		{"libc.so.6:fexecve", {(void *)our_fexecve, (void **)&libc.fexecve}},
	};

	stand_ins_attach(functions, COUNT_OF(functions), &exec_probe);
}
#endif

static int replace_functions(void)
{
	int error;

	STORE(wants_traps, true);
	watch_exec();
	error = stand_ins_attach(mask_functions, MASK_FUNCTIONS, &mask_probe);
	return error ? error : stand_ins_attach(watched_functions, WATCHED_FUNCTIONS, &watch_probe);
}

static bool restore_functions(void)
{
	STORE(wants_traps, false);
	return !stand_ins_detach(&mask_probe) && !stand_ins_detach(&watch_probe) && !stand_ins_detach(&exec_probe);
}

void faults_hold(bool now)
{
	struct actions_lock lock = actions_lock();

	relays_want(FOR_FAULTS, now);
	actions_unlock(lock);
}

void small_stacks_hold(bool now)
{
	static bool holds;
	struct actions_lock lock;

	if (now == holds)
		return;
	holds = now;
	lock = actions_lock();
	relays_want(FOR_STACKS, now);
	actions_unlock(lock);
}

void catcher_hold(bool now)
{
	struct actions_lock lock = actions_lock();

	if (now != wants_catcher) {
		STORE(wants_catcher, true);
		relays_want(FOR_CATCHER, now);
		STORE(wants_catcher, now);
	}
	actions_unlock(lock);
}

int signals_take(signal_handler *handler)
{
	int error;

	our_handler = handler;
	masks_prepare();
	error = replace_functions();
	if (!error) {
		masks_start();
		error = hold_actions();
	}
	if (error) {
		restore_functions();
		masks_end();
	}
	return error;
}

bool signals_give_back(void)
{
	if (!masks_can_end())
		return false;
	release_actions();
	if (!masks_can_end() || !restore_functions()) {
		replace_functions();
		hold_actions();
		return false;
	}
	*operation_signal_mask() |= trap_is_blocked() ? TRAP : 0;
	masks_end();
	return true;
}

void signals_forward(siginfo_t *info, void *context)
{
	static const struct sigaction by_default = {.sa_handler = SIG_DFL};
	struct sigaction action = program_action();
	uint64_t mask = *set_bits(&action.sa_mask) & ~TRAP;
	bool forced = info->si_code > 0, blocked = trap_is_blocked();

	if (!forced && (blocked || action.sa_handler == SIG_IGN)) {
		trap_hold_back();
		return;
	}
	if (blocked || !has_handler(&action)) {
		libc_sigaction(SIGTRAP, &by_default, NULL);
		raise_trap();
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		our_sigaction(SIGTRAP, &by_default, NULL);
	set_signal_mask(SIG_BLOCK, &mask, NULL);
	catcher_note_mask_change();
	run_signal_handler(action.sa_sigaction, SIGTRAP, info, context,
			   !(action.sa_flags & SA_NODEFER) || *set_bits(&action.sa_mask) & TRAP);
	catcher_note_mask_change();
}
