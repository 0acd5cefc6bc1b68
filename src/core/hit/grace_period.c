/*
 * A hit stores its mark and then loads the site's hooks, with only a compiler barrier between. A detach unlinks its
 * hooks, calls membarrier(), and then loads the marks. The membarrier puts a full barrier into every thread: if that
 * falls after a hit's store, the detach sees the mark; if before, the hit sees the unlink. A second membarrier, after
 * the marks have cleared, orders all that the handlers did before what the detaching thread does next.
 */
#include "core/hit/grace_period.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "core/hit/site_table.h"
#include "core/hit/thread_storage.h"

#define SPINS 1000
#define NAPS_PER_RETAG 64

static long membarrier(int command)
{
	return system_call(SYS_membarrier, command, 0, 0, 0, 0, 0);
}

/* Taking write access from a page that we just wrote interrupts every core that runs the process. */
static void sync_by_shootdown(void)
{
	volatile char *page = map_sparse(1);

	if (!page)
		return;
	*page = 1;
	system_call(SYS_mprotect, (long)page, 1, PROT_NONE, 0, 0, 0);
	system_call(SYS_munmap, (long)page, 1, 0, 0, 0, 0);
}

static bool try_membarrier(int command, int registration)
{
	long result = membarrier(command);

	return !result || (result == -EPERM && !membarrier(registration) && !membarrier(command));
}

void threads_sync(void)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (!try_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
			    MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) &&
	    !try_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
		sync_by_shootdown();
}

static int64_t now_ns(void)
{
	struct timespec now;

	now.tv_sec = now.tv_nsec = 0;
	system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0, 0, 0, 0);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/*
 * Any change of the mark means that the hit is over. A thread that is nearly always in some other probe's handler would
 * show the same mark at every look, so its site gets a new tag for the hits that follow.
 */
static bool wait_for(struct thread *thread, const struct site_set *sites, int64_t deadline)
{
	uint64_t mark = LOAD(thread->hot.mark);
	uint32_t peeking = LOAD(thread->peeking);
	bool marked = mark > IDLE_MARK && sites->bits[mark % TAG_SITES / 64] >> mark % 64 & 1;
	struct timespec nap;

	nap.tv_sec = 0;
	for (long spins = 0;
	     (marked && LOAD(thread->hot.mark) == mark) || (peeking & 1 && LOAD(thread->peeking) == peeking); spins++) {
		if (spins < SPINS)
			continue;
		if (thread_is_dead(thread))
			break;
		if (now_ns() >= deadline)
			return false;
		if (marked && (spins - SPINS) % NAPS_PER_RETAG == 1)
			sites_retag((uint16_t)mark);
		nap.tv_nsec = MIN(spins - SPINS + 1, 100) * 20000;
		system_call(SYS_nanosleep, (long)&nap, 0, 0, 0, 0, 0);
	}
	return true;
}

bool threads_wait(const struct site_set *sites, unsigned seconds)
{
	int64_t deadline = now_ns() + seconds * INT64_C(1000000000);

	threads_sync();
	for (struct thread *thread = LOAD(threads); thread; thread = thread->next)
		if (!wait_for(thread, sites, deadline))
			return false;
	threads_sync();
	return true;
}
