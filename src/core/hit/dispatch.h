/* What a hit does. The back ends enter it through the functions that arch/hot.h declares. */
#pragma once

#include <probe.h>

#include "arch/hot.h"

struct thread;

/*
 * Ends the call, or chain of tail calls, that was to return to this address with this stack pointer, and runs its
 * on_left handlers. Their hit has only call_data, stack_args and caller. `within` is the hit whose handler calls this,
 * or NULL.
 */
void hit_left(uintptr_t return_address, uintptr_t sp, const struct probe_hit *within);

/*
 * Before that, for a jump out of a signal handler: the signal may have come as a call of this block began or ended,
 * with its stub not on the stack. If it cut a hit short, on_cut runs in place of on_left. That must bear call data
 * which a handler has written in part or not at all, or whose call has ended already.
 */
void hit_left_midway(struct thread *thread, uintptr_t return_address, uintptr_t sp, const struct probe_hit *within,
		     bool is_cut);

/* Whether this thread has a watched call that would return with this stack pointer or a lower one. */
bool hit_watches_below(uintptr_t sp);

/* hot_hook.on_entry for a probe that has none. */
probe_handler no_handler;

/* For a thread that is muted, new, or in a handler already, in Go code too. Returns the block that it has marked, or
 * NULL. */
struct thread *hit_begin_blocked(struct frame *frame, const struct hot_site *site);
