/* Each thread's state. */
#pragma once

#include "arch/arch.h"
#include "base/ids.h"
#include "base/util.h"

#define SITES_MAX (1 << 20)

/* The low bits of hot_site.tag stand for the site. The high ones change whenever its hooks do. */
#define TAG_SITE_BITS 12
#define TAG_SITES (1 << TAG_SITE_BITS)

/* pthread_setspecific() allocates for keys from this one on. */
#define KEYS_WITHOUT_MALLOC 32

/* Blocks are never freed: a new thread takes over that of a dead one. */
struct thread {
	struct hot_thread hot;
	struct thread *next;
	pid_t tid;	  /* or one of the values below */
	uint32_t peeking; /* odd while it reads hooks that its mark does not protect */
	struct calls *calls;
	bool closed;		    /* `calls` was released as the thread exits */
	uint64_t counts[SITES_MAX]; /* by site id; counter set 0 */
};

enum { TID_FREE = 0, TID_UNKNOWN = -1 };

extern struct thread *threads;

bool thread_is_dead(pid_t tid);

extern THREAD_LOCAL struct thread_state {
	struct thread *self;
	uint32_t muted;
	bool joining, forking;
} this_thread;

/* Hits of threads that had no block. Every probe reports those since it was attached. */
extern uint64_t unattributed_misses;

extern pid_t process_id;

/* For hits; these use no libc function. */

/* Gives this thread its block. Returns NULL if memory is out, or if that is what the thread was doing. */
struct thread *thread_join(void);

/* Has the thread's memory released when it exits. To be called like a full handler. */
void thread_watch_exit(struct probe_hit *hit, void *thread);

/* Whether a handler is running on this thread, seen from a frame at `here`. Notices one that was left by longjmp. */
bool thread_in_handler(struct thread *thread, uintptr_t here);

/* errno is in static TLS, like our own state. */
extern ptrdiff_t errno_offset;

static inline int *thread_errno(void)
{
	return (int *)((uintptr_t)&this_thread + errno_offset);
}

/* Brackets a short read of any hooks. Returns whether it was the outermost. */
bool thread_peek(struct thread *thread);
void thread_end_peek(struct thread *thread, bool outermost);

/* For operations. */

uint64_t threads_count(uint32_t site_id);
void threads_drop_counters(unsigned set);

void threads_start(void);
void threads_before_fork(void);
void threads_after_fork(void);
void threads_check_fork(void);

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* The kernel kills a thread that raises one of these while it is blocked. The last two are libc's own. */
#define SYNCHRONOUS_SIGNALS                                                                                         \
	(SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGSYS) | LIBC_SIGNALS)
#define LIBC_SIGNALS (SIGNAL_BIT(32) | SIGNAL_BIT(33))

static inline void set_signal_mask(int how, const uint64_t *mask, uint64_t *before)
{
	arch_syscall(SYS_rt_sigprocmask, how, (long)mask, (long)before, sizeof *mask, 0, 0);
}
