/*
 * Whether a hit may read the program's memory with plain loads. A fault of one must reach our relay, and the kernel
 * kills a thread that faults with the signal blocked. So a thread is asked for its mask once, and again after whatever
 * may have changed that. Masks stay as the program sets them.
 */
#pragma once

#include "agent/engine/process_state.h"
#include "agent/engine/threads.h"

/* The upper half changes whenever plain loads begin or end, which makes each thread ask again. */
extern uint64_t plain_loads_period __attribute__((visibility("hidden")));
extern uintptr_t plain_loads_libc __attribute__((visibility("hidden")));

void plain_loads_decide_slowly(const struct probe_hit *hit, uintptr_t module_low);

/* At the start of a hit that reads. `module_low` is that of the site's module. Without this, each read is a system
 * call. */
static inline void plain_loads_decide(const struct probe_hit *hit, uintptr_t module_low)
{
	struct thread *thread = running_thread();

	/* Pairs with the membarrier in plain_loads_give_up(): it sees this store, or we see the new period. */
	thread->loading_mark = thread->hot.mark;
	COMPILER_BARRIER();
	if (__builtin_expect(thread->takes_faults != (LOAD(plain_loads_period) | (uint32_t)cached_tid()) ||
				     module_low == plain_loads_libc,
			     0))
		plain_loads_decide_slowly(hit, module_low);
}

/* Only within a handler. */
static inline bool plain_loads_allowed(void)
{
	const struct thread *thread = running_thread();

	return thread->loading_mark == thread->hot.mark;
}

/* Within an operation, once every change of a mask will be noted. Does nothing after they were given up. */
void plain_loads_start(void);

/* Until plain_loads_stop(). Both wait for the hits that count on them, and give the program its own actions back. */
void plain_loads_give_up(void);
void plain_loads_stop(void);

/* From a handler: the thread's mask or alternate stack is about to change; or the thread is ending, and libc will block
 * signals unseen. */
void plain_loads_note_masking(void);
void plain_loads_note_ending(void);
