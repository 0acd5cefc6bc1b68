/* What a thread's mark and its counters tell, of this thread and of the others. */
#pragma once

#include "base/util.h"
#include "core/hit/thread_block.h"

/* Hits of threads that had no block. Every probe reports those since it was attached. */
extern uint64_t unattributed_misses;

/* Pairs with the membarrier in threads_wait(): a detach sees this mark, or we see its unlink. */
static ALWAYS_INLINE void thread_mark(struct thread *thread, const struct frame *frame, const struct hot_site *site)
{
	__atomic_store_n(&thread->hot.mark, (uint64_t)(uintptr_t)frame << MARK_FRAME_SHIFT | site->tag,
			 __ATOMIC_RELAXED);
	COMPILER_BARRIER();
}

/* See small_stack.h. */
static inline uint64_t thread_idle_mark(const struct thread *thread)
{
#ifdef AGENT
	return thread->small_stack.size ? IDLE_MARK : 0;
#else
	(void)thread;
	return 0;
#endif
}

/* In this order, a signal between the two steps leaves the cells as they are about to be. */
static inline void thread_unmark(struct thread *thread)
{
	COMPILER_BARRIER();
	__atomic_store_n(&thread->hot.mark, thread_idle_mark(thread), __ATOMIC_RELAXED);
#ifdef AGENT
	COMPILER_BARRIER();
	if (thread->outer)
		*thread->running_cells = thread->outer->cells;
#endif
}

static inline bool thread_is_idle(const struct thread *thread)
{
	return thread->hot.mark <= IDLE_MARK;
}

/* Whether a handler is running on this thread, seen from a frame at `here`. Notices one that was left by longjmp. */
bool thread_in_handler(struct thread *thread, uintptr_t here);

/* Declares that the block's hit, and any that interrupted it, will never go on. */
void thread_abandon_hit(struct thread *thread);
void thread_abandon_one(struct thread *thread);		   /* only its own, from an inner block's handler */
extern void (*thread_abandon_hook)(struct thread *thread); /* or NULL; called for each such block */

/* How far the frame of the block's hit lies above an address. */
int64_t thread_hit_above(const struct thread *thread, uintptr_t address);

/* Whether the block's mark is that of this hit. */
bool thread_runs_hit(const struct thread *thread, const struct probe_hit *hit);

/* Brackets a short read of any hooks. Returns whether it was the outermost. */
bool thread_peek(struct thread *thread);
void thread_end_peek(struct thread *thread, bool outermost);

uint64_t threads_count(uint32_t site_id);
void threads_drop_counters(unsigned set);
