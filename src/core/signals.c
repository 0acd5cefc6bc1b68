/*
 * While traps exist, SIGTRAP must reach our handler. This keeps the action that the program asked for, and acts on it.
 */
#include "core/actions.h"
#include "core/attach.h"
#include "core/masks.h"
#include "core/operation.h"
#include "core/trap.h"

static signal_handler *our_handler;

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

static int our_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction before;

	if (signal != SIGTRAP)
		return action_change(signal, action, old);
	before = actions[LOAD(action_now)];
	if (action && !is_borrowed())
		set_program_action(action);
	if (old)
		*old = before;
	return 0;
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
	struct sigaction action;
	int error;

	if (!our_handler)
		masks_prepare();
	our_handler = handler;
	if (!stand_ins[0])
		sigaction(SIGTRAP, NULL, &actions[action_now]);
	error = replace_functions();
	if (error) {
		restore_functions();
		return error;
	}
	action = actions[action_now];
	masks_start();
	actions_take();
	return set_program_action(&action);
}

bool signals_give_back(void)
{
	if (!masks_can_end() || !restore_functions())
		return false;
	actions_give_back();
	libc_sigaction(SIGTRAP, &actions[action_now], NULL);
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
	if (blocked || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		libc_sigaction(SIGTRAP, &by_default, NULL);
		raise_trap();
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		set_program_action(&by_default);
	set_signal_mask(SIG_BLOCK, &mask, NULL);
	run_signal_handler(action.sa_sigaction, SIGTRAP, info, context,
			   !(action.sa_flags & SA_NODEFER) || *set_bits(&action.sa_mask) & TRAP);
}
