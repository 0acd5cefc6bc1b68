/*
 * The program's actions for other signals, while traps exist. The kernel changes a thread's mask around a handler, and
 * knows nothing of the SIGTRAP that we keep out of it. So handlers run through a relay, which does the same for that.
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

/* sigaction(), for any signal but SIGTRAP. */
int action_change(int signal, const struct sigaction *action, struct sigaction *old);

/* Puts the relays in front of the actions that exist, and takes them away. */
void actions_take(void);
void actions_give_back(void);

static inline bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}
