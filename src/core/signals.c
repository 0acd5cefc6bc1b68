/*
 * While traps exist, SIGTRAP must reach our handler. This keeps the action that the program asked for, and acts on it.
 */
#include "core/actions.h"
#include "core/attach.h"
#include "core/masks.h"
#include "core/operation.h"
#include "core/trap.h"

static signal_handler *our_handler;

/* Whether the kernel has our actions. It changes under the lock, and only while sigaction() is replaced. */
static bool holding;

/* The program's action. A writer fills the other one and then switches, so that a signal handler can read it. */
static struct sigaction actions[2];
static unsigned action_now;

static struct probe *stand_ins[1 + MASK_FUNCTIONS];

static int set_program_action(const struct sigaction *action)
{
	struct sigaction ours = {.sa_sigaction = our_handler, .sa_flags = SA_SIGINFO | SA_NODEFER};
	unsigned next = !LOAD(action_now);
	int result;

	ours.sa_flags |= action->sa_handler == SIG_IGN ? SA_RESTART : action->sa_flags & (SA_ONSTACK | SA_RESTART);
	actions[next] = *action;
	STORE(action_now, next);
	probe_mute();
	result = libc_sigaction(SIGTRAP, &ours, NULL);
	probe_unmute();
	return result;
}

static int change_action(int signal, const struct sigaction *action, struct sigaction *old)
{
	if (!holding)
		return libc_sigaction(signal, action, old);
	if (signal != SIGTRAP)
		return action_change(signal, action, old);
	*old = actions[action_now];
	if (action && !is_borrowed())
		set_program_action(action);
	return 0;
}

/* The program's memory may fault, so it is not touched under the lock. */
static int our_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction given = action ? *action : (struct sigaction){0}, before;
	struct actions_lock lock = actions_lock();
	int result = change_action(signal, action ? &given : NULL, &before);

	actions_unlock(lock);
	if (old && !result)
		*old = before;
	return result;
}

static int hold_actions(void)
{
	struct actions_lock lock = actions_lock();
	struct sigaction action;
	int error = libc_sigaction(SIGTRAP, NULL, &action) ? -1 : set_program_action(&action);

	holding = !error;
	if (holding)
		actions_take();
	actions_unlock(lock);
	return error;
}

static void release_actions(void)
{
	struct actions_lock lock = actions_lock();

	actions_give_back();
	libc_sigaction(SIGTRAP, &actions[action_now], NULL);
	holding = false;
	actions_unlock(lock);
}

/* signal() goes through this too. */
static const struct stand_in action_function = {"libc.so.6:sigaction", (void *)our_sigaction, (void **)&libc_sigaction};

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
static int replace_functions(void)
{
	int error = 0;

	for (size_t i = 0; !error && i < COUNT_OF(stand_ins); i++) {
		const struct stand_in *function = i ? &mask_functions[i - 1] : &action_function;
		struct attach_request request = {
			.target = function->target,
			.opts = {.on_entry = function->on_entry, .flags = PROBE_NO_TRAP},
			.replacement = function->replacement,
			.original = function->original,
			.internal = true,
			.out = &stand_ins[i],
		};

		error = stand_ins[i] ? 0 : probe_create(&request);
	}
	return error;
}

static bool restore_functions(void)
{
	for (size_t i = 0; i < COUNT_OF(stand_ins); i++) {
		if (stand_ins[i] && probe_remove(stand_ins[i]))
			return false;
		if (stand_ins[i])
			probe_retire(stand_ins[i]);
		stand_ins[i] = NULL;
	}
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
int signals_take(void (*handler)(int, siginfo_t *, void *))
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

/* NOLINTNEXTLINE(misc-no-recursion): see groups_patch() */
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
	struct sigaction action = actions[LOAD(action_now)];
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
	run_signal_handler(action.sa_sigaction, SIGTRAP, info, context,
			   !(action.sa_flags & SA_NODEFER) || *set_bits(&action.sa_mask) & TRAP);
}
