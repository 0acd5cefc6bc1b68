/*
 * While traps exist, no thread may really block SIGTRAP. So libc's functions for masks are replaced by ones that keep
 * it out of what the kernel gets, and show the program what it asked for.
 */
#pragma once

#include "core/site.h"

#define TRAP SIGNAL_BIT(SIGTRAP)

/* One of libc's functions, and what stands in for it or runs before it. */
struct stand_in {
	const char *target;
	void *replacement, **original;
	probe_handler *on_entry;
};

#define MASK_FUNCTIONS 12
extern const struct stand_in mask_functions[MASK_FUNCTIONS];

/* Before any of them is in place, when they all are, and when they are gone. */
void masks_prepare(void);
void masks_start(void);
void masks_end(void);

/* Whether the program believes that this thread blocks SIGTRAP. Unblocking raises one that was held back. */
bool trap_is_blocked(void);
void trap_set_blocked(bool now);

/* Keeps a SIGTRAP that was sent to this thread, if it blocks it. */
void trap_hold_back(void);

/* Whether that belief can be made true from here. Only a thread itself can really block the signal again. */
bool masks_can_end(void);

void raise_trap(void);

typedef void signal_handler(int signal, siginfo_t *info, void *context);

/* Does for SIGTRAP what the kernel does for the rest: blocks it for the handler, then goes by the context's mask. */
void run_signal_handler(signal_handler *handler, int signal, siginfo_t *info, void *context, bool blocks_trap);

/* A child of vfork() shares our memory but not our signal state. */
bool is_borrowed(void);

/* In the child. */
void masks_after_fork(void);

/* The kernel's 64 signals are a set's first word. libc's own helpers may be probed, or hold a trap. */
static inline uint64_t *set_bits(const sigset_t *set)
{
	return (uint64_t *)set;
}
