/*
 * While traps exist, SIGTRAP must reach our handler. This keeps the action that the program asked for, and acts on it.
 */
#pragma once

#include "core/traps/signal_masks.h"

int signals_take(signal_handler *handler);
bool signals_give_back(void);

/* Does with a SIGTRAP that is not ours what the program asked for. */
void signals_forward(siginfo_t *info, void *context);

/* Around an exec(), which passes on that SIGTRAP is blocked or ignored only if the kernel has it so. */
#define KERNEL_ACTION_WORDS 4
struct before_exec {
	bool has_blocked, has_ignored;
	uintptr_t action[KERNEL_ACTION_WORDS]; /* ours; the handler comes first */
};
struct before_exec signals_before_exec(void);
long signals_after_exec(const struct before_exec *before, long result); /* returns `result` */

/* What must stand in for sigaction() before any of these is called. */
int our_sigaction(int signal, const struct sigaction *action, struct sigaction *old);

/* Whether the program's handlers for faults have relays even while no traps exist; see faults.h. */
void faults_hold(bool now);

/* Whether handlers on an alternate stack have relays; see core/hit/small_stack.h. Within an operation. */
void small_stacks_hold(bool now);

/* Whether the fault catcher has the relays that it needs; see fault_catcher.h. */
void catcher_hold(bool now);

/* If not, our_sigaction() only passes the call on. */
bool sigaction_is_changed(int signal, const struct sigaction *action);
