/*
 * Where each thread's state is kept, and how it is found. The library and the agent each have their own file for this,
 * since the agent has no thread-local data. Whatever a hit calls here uses no function of libc's.
 */
#pragma once

#include "base/util.h"
#include "core/hit/thread_block.h"

extern struct thread *threads;
extern pid_t process_id;
extern uintptr_t main_stack_end;

/* From the thread pointer to the program's errno. */
extern ptrdiff_t errno_offset;

#ifdef AGENT
struct thread_state *thread_state(void);
#define this_thread (*thread_state())
#else
extern THREAD_LOCAL struct thread_state this_thread;
#endif

static inline int *thread_errno(void)
{
	return (int *)(arch_thread_pointer() + errno_offset);
}

/* Gives this thread its block. Returns NULL if memory is out, or if that is what the thread was doing. */
struct thread *thread_join(void);

/* The block for hits that interrupt this one's, made at first need. Returns NULL if they are to be missed. */
struct thread *thread_inner(struct thread *thread);

bool thread_is_dead(const struct thread *thread);

/* Whether an array of counters that is fetched now may serve this thread's later hits. */
bool thread_may_keep_counters(void);

/* Has this thread's memory released, and the hook called, when it exits. Only from where a full handler could run. */
void thread_watch_exit(void);
extern void (*thread_exit_hook)(void);

/* For the library's operations. */
void threads_start(void);
void threads_before_fork(void);
void threads_after_fork(void);
void threads_check_fork(void);
