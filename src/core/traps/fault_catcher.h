/*
 * Lets our own loads fault. While a catcher is wanted, SIGSEGV and SIGBUS have a relay even under the default action,
 * and so has every handler, since the kernel changes the thread's mask around one.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct fault_catcher {
	/* If the instruction that faulted is its own, moves the context past it. */
	bool (*mends)(void *context);

	/* This thread's mask may have changed, or may be about to. */
	void (*on_mask_change)(void);

	/* Faults are about to get past it. When this returns, no thread counts on it any more. */
	void (*give_up)(void);
};

/* Set once, before it is first wanted. */
extern const struct fault_catcher *fault_catcher;

static inline bool is_memory_signal(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS;
}

/* These do nothing if there is no catcher. */
bool catcher_mends(const siginfo_t *info, void *context);
void catcher_note_mask_change(void);
void catcher_give_up(void);

/* A handler that does what the default action of these two signals would have done. */
void end_by_default(int signal, siginfo_t *info, void *context);
