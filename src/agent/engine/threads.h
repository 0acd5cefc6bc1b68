/*
 * The agent's way to find a thread's state, which provides core/hit/thread_storage.h. It has no thread-local data, and
 * hears of no thread's start or exit. So a block belongs to a thread pointer: a spare word there points at it, and
 * whichever thread has that pointer next takes it over. That shows by libc's copy of the thread's id. With any other
 * libc than the usual one we keep the id, and have the word cleared as a thread starts.
 */
#pragma once

#include "core/hit/thread_storage.h" /* provided here */

#define THREAD_CELL_BYTES 896

/* A thread's own bytes for the collectors, which a fork zeroes. */
static inline void *thread_cells(const struct hot_thread *thread)
{
	return ((const struct thread *)thread)->cells;
}

/* Only within a handler: the thread's outermost block. */
static inline struct thread *running_thread(void)
{
	return (struct thread *)*hot_thread_place();
}

/* Only within a handler. A raw fork or vfork() leaves the parent's there. */
static inline pid_t cached_tid(void)
{
	return *running_thread()->tid_place;
}

/* The same anywhere. */
pid_t thread_id(void);

/*
 * For threads that have no thread pointer of libc's, or not yet. One that has this pointer is given another of its own
 * at its next hit. The first returns 0 if memory is out, and the second gives it to the calling thread.
 */
uintptr_t threads_waiting_pointer(void);
bool thread_lend_pointer(void);

/*
 * From a handler, before a clone(). `pointer` is the child's, or 0 if it keeps this thread's; `runs_beside` is whether
 * it would then share that with us as we go on. `settle` is called while this thread's block is still at hand.
 */
void thread_before_clone(uintptr_t pointer, bool runs_beside, probe_handler *settle);

/* musl copies our word to a new thread, which went unseen while no session lasted. No hit may be running. */
void threads_drop_copied_words(void);

/* The top of a stack for this thread's child of vfork(), or NULL. */
char *thread_child_stack(void);

/* Room that lasts until this thread's next call, or NULL. What a child of vfork() mapped for itself would stay in its
 * parent. */
void *thread_scratch(size_t size);

/* Clears our word in each thread's control block, also where libc keeps that for another thread. No hit may follow. */
void threads_forget(void);
