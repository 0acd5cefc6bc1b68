#include "core/hit/thread.h"

#include "base/syscalls.h"
#include "core/hit/thread_storage.h"

#define ABANDONED_BELOW 256 /* more than the routines' frames differ by, and less than any of them with its callee */
#define ABANDONED_ABOVE 16384
#define MAIN_STACK_SURE (8 << 20)

uint64_t unattributed_misses;
void (*thread_abandon_hook)(struct thread *thread);

int64_t thread_hit_above(const struct thread *thread, uintptr_t address)
{
	return (int64_t)((thread->hot.mark & ~UINT64_C(0xffff)) - (address << MARK_FRAME_SHIFT)) >> MARK_FRAME_SHIFT;
}

bool thread_runs_hit(const struct thread *thread, const struct probe_hit *hit)
{
	int64_t above = thread_hit_above(thread, (uintptr_t)hit);

	return above > -ABANDONED_BELOW && above < ABANDONED_BELOW;
}

void thread_abandon_one(struct thread *thread)
{
	if (!thread_is_idle(thread) && thread_abandon_hook)
		thread_abandon_hook(thread);
	thread->peeking += thread->peeking & 1;
	COMPILER_BARRIER();
	thread->hot.mark = thread_idle_mark(thread);
}

/* Its own mark goes last, so that a signal meanwhile finds no block half mended. */
void thread_abandon_hit(struct thread *thread)
{
	struct thread *block = thread;

	while (block->inner)
		block = block->inner;
	for (; block != thread->outer; block = block->outer)
		thread_abandon_one(block);
	if (thread->running_cells)
		*thread->running_cells = thread->outer ? thread->outer->cells : thread->cells;
}

/*
 * What a handler calls lies well below its frame. So if we stand on that frame or just above it, and not on a signal
 * stack that happens to lie there, the handler is gone. Far above it may lie another stack, which the handler switched
 * to, unless the frame is on the main one.
 */
bool thread_in_handler(struct thread *thread, uintptr_t here)
{
	int64_t above = -thread_hit_above(thread, here);
	bool on_main_stack = main_stack_end - (here - above) < MAIN_STACK_SURE && here < main_stack_end;
	stack_t stack;

	if (thread_is_idle(thread))
		return false;
	if (above <= -ABANDONED_BELOW || (above > ABANDONED_ABOVE && !on_main_stack))
		return true;
	stack.ss_flags = 0;
	if (above >= ABANDONED_BELOW &&
	    (system_call(SYS_sigaltstack, 0, (long)&stack, 0, 0, 0, 0) || stack.ss_flags & SS_ONSTACK))
		return true;
	thread_abandon_hit(thread);
	return false;
}

bool thread_peek(struct thread *thread)
{
	bool outermost = !(thread->peeking & 1);

	__atomic_store_n(&thread->peeking, thread->peeking | 1, __ATOMIC_RELAXED);
	COMPILER_BARRIER();
	return outermost;
}

void thread_end_peek(struct thread *thread, bool outermost)
{
	COMPILER_BARRIER();
	__atomic_store_n(&thread->peeking, thread->peeking + outermost, __ATOMIC_RELAXED);
}

uint64_t threads_count(uint32_t site_id)
{
	uint64_t count = 0;

	for (struct thread *thread = LOAD(threads); thread; thread = thread->next)
		count += __atomic_load_n(&thread->hot.counters[0][site_id], __ATOMIC_RELAXED);
	return count;
}

void threads_drop_counters(unsigned set)
{
	for (struct thread *thread = LOAD(threads); thread; thread = thread->next)
		STORE(thread->hot.counters[set], NULL);
}
