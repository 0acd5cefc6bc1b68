/*
 * While traps exist, no thread may really block SIGTRAP. So libc's functions for masks are replaced by ones that keep
 * it out of what the kernel gets, and show the program what it asked for.
 */
#pragma once

#include <probe.h>
#include <signal.h>

#include "base/syscalls.h"
#include "core/hit/thread_block.h"
#include "core/probes/stand_ins.h"

#define TRAP SIGNAL_BIT(SIGTRAP)

#ifdef AGENT
#define MASK_FUNCTIONS 9 /* it has its own stand-in for syscall() */
#else
#define MASK_FUNCTIONS 10
#endif
extern const struct stand_in mask_functions[MASK_FUNCTIONS];

/* Before any of them is in place, when they all are, and when they are gone. */
void masks_prepare(void);
void masks_start(void);
void masks_end(void);

/* While they are kept, a stand-in for syscall() gives rt_sigprocmask to this, with libc's function. */
bool masks_are_kept(void);
long masks_change_raw(long (*call)(long, ...), int how, const uint64_t *set, uint64_t *old, size_t size);

/* Whether libc's functions for contexts go through them. */
bool masks_cover_contexts(void);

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
bool is_vfork_child(void);

/* What is kept for such a child, if this is one. Gives NULL too if it has changed nothing, and is not about to. */
struct vfork_child *vfork_child(bool to_change);

/* Has the next program inherit a blocked SIGTRAP. If the first gives true and exec() fails, the second is due. */
bool trap_block_for_exec(void);
void trap_unblock_in_kernel(void);

/* Gives a signal the action that it has after exec(). libc would add a flag of its own. */
static inline void clear_action(int signal)
{
	static const uint64_t zeros[4];

	system_call(SYS_rt_sigaction, signal, (long)zeros, 0, sizeof(uint64_t), 0, 0);
}

/* The kernel's 64 signals are a set's first word. libc's own helpers may be probed, or hold a trap. */
static inline uint64_t *set_bits(const sigset_t *set)
{
	return (uint64_t *)set;
}
