/*
 * The program's signal handlers run through relays, where we have something to do before and after them. sigaction()
 * still shows the program what it has set.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* libc's own, while it is replaced. */
extern int (*libc_sigaction)(int signal, const struct sigaction *action, struct sigaction *old);

/* Keeps other threads from changing an action, and blocks signals meanwhile. The rest here is called under it. */
struct actions_lock {
	uint64_t mask;
	bool taken;
};
struct actions_lock actions_lock(void);
void actions_unlock(struct actions_lock lock);

enum relay_reason {
	FOR_FAULTS = 1,	 /* see faults.h */
	FOR_TRAPS = 2,	 /* the kernel knows nothing of the SIGTRAP that we keep out of a handler's mask */
	FOR_CATCHER = 4, /* see fault_catcher.h */
	FOR_STACKS = 8,	 /* see core/hit/small_stack.h */
};

/* Puts relays in front of the actions that exist, or takes away those that no other reason needs. */
void relays_want(enum relay_reason reason, bool now);

/* Whether the signal's action has, or is to get, a relay because it runs on an alternate stack. Needs no lock. */
bool relays_watch_stack(int signal, const struct sigaction *action);

/* sigaction(). Not for SIGTRAP while traps exist. */
int action_change(int signal, const struct sigaction *action, struct sigaction *old);

static inline bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}
