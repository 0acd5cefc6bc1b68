/* The library's way: its own thread-local data, and libc's hooks for a thread's exit and for fork(). */
#include "core/hit/thread_storage.h"

#include <pthread.h>

#include "base/libc_interface.h"
#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "core/hit/open_calls.h"

#define REUSE_TRIES 8

/* pthread_setspecific() allocates for keys from this one on. */
#define KEYS_WITHOUT_MALLOC 32

enum { TID_FREE = 0, TID_UNKNOWN = -1 };

static struct hot_thread blocked = {.mark = 1};

THREAD_LOCAL struct hot_thread *hot_thread = &blocked;
THREAD_LOCAL struct thread_state this_thread;
struct thread *threads;
pid_t process_id;
ptrdiff_t errno_offset;
uintptr_t main_stack_end;
void (*thread_exit_hook)(void);

static struct thread *reuse_cursor;
static pthread_key_t exit_key = KEYS_WITHOUT_MALLOC;

static void point_at_block(void)
{
	COMPILER_BARRIER();
	hot_thread = this_thread.self && !this_thread.muted ? &this_thread.self->hot : &blocked;
	COMPILER_BARRIER();
}

void probe_mute(void)
{
	this_thread.muted++;
	point_at_block();
}

void probe_unmute(void)
{
	this_thread.muted -= this_thread.muted > 0;
	point_at_block();
}

static bool is_dead(pid_t tid)
{
	return tid == TID_FREE || (tid > 0 && system_call(SYS_tgkill, process_id, tid, 0, 0, 0, 0) == -ESRCH);
}

bool thread_is_dead(const struct thread *thread)
{
	return is_dead(LOAD(thread->tid));
}

/* A child of vfork() runs on its parent's block, and must not leave its own array there. */
bool thread_may_keep_counters(void)
{
	return !this_thread.forking && current_pid() == process_id;
}

/* Looks at a few blocks only, so that starting many threads stays linear. */
static struct thread *reuse_block(pid_t tid)
{
	struct thread *thread = LOAD(reuse_cursor);

	for (int tries = 0; tries < REUSE_TRIES && (thread || (thread = LOAD(threads))); tries++) {
		pid_t owner = LOAD(thread->tid);

		if (is_dead(owner) && SWAP_IF(thread->tid, &owner, tid)) {
			STORE(reuse_cursor, thread);
			return thread;
		}
		thread = thread->next;
	}
	STORE(reuse_cursor, thread);
	return NULL;
}

/* Its counts, by site id, follow it. */
static struct thread *new_block(pid_t tid)
{
	struct thread *thread = map_sparse(sizeof *thread + SITES_MAX * sizeof(uint64_t));

	if (!thread)
		return NULL;
	thread->tid = tid;
	thread->hot.counters[0] = (uint64_t *)(thread + 1);
	thread->next = LOAD(threads);
	while (!SWAP_IF(threads, &thread->next, thread))
		;
	return thread;
}

struct thread *thread_join(void)
{
	struct thread *thread = NULL;
	pid_t tid = TID_UNKNOWN;

	if (this_thread.joining)
		return NULL;
	this_thread.joining = true;
	COMPILER_BARRIER();
	/* A child of vfork() runs on its parent thread's TLS, and must not leave its own id there. */
	if (current_pid() == process_id)
		tid = current_tid();
	thread = this_thread.self;
	if (!thread && tid > 0)
		thread = reuse_block(tid);
	if (!thread)
		thread = new_block(tid);
	if (thread && !this_thread.self) {
		thread->peeking &= ~1U;
		thread->hot.mark = 0;
		for (unsigned set = 1; set < COUNTER_SETS; set++)
			((uint64_t *volatile *)thread->hot.counters)[set] = NULL;
		calls_open(thread);
		COMPILER_BARRIER();
		this_thread.self = thread;
	}
	point_at_block();
	this_thread.joining = false;
	return thread;
}

/* A user's handler may call the function that it probes, and need not be reentrant. */
struct thread *thread_inner(struct thread *thread)
{
	(void)thread;
	return NULL;
}

/* Hits can come later still, from libc's last steps, so the block itself is left for a new thread to find. */
static void on_exit_thread(void *unused)
{
	struct thread *thread = this_thread.self;

	(void)unused;
	if (thread_exit_hook)
		thread_exit_hook();
	if (!thread)
		return;
	probe_mute();
	thread->hot.mark = 0;
	calls_close(thread, (uintptr_t)__builtin_frame_address(0));
	probe_unmute();
}

void thread_watch_exit(void)
{
	probe_mute();
	if (exit_key < KEYS_WITHOUT_MALLOC)
		pthread_setspecific(exit_key, &this_thread);
	probe_unmute();
}

void threads_start(void)
{
	process_id = current_pid();
	errno_offset = (ptrdiff_t)((uintptr_t)&errno - arch_thread_pointer());
	main_stack_end = libc_stack_end();
	pthread_key_create(&exit_key, on_exit_thread);
}

/* Hits can come between the fork and its child handler, and must not count into the parent's arrays. */
void threads_before_fork(void)
{
	this_thread.forking = true;
	COMPILER_BARRIER();
	for (unsigned set = 1; this_thread.self && set < COUNTER_SETS; set++)
		STORE(this_thread.self->hot.counters[set], NULL);
}

void threads_after_fork(void)
{
	threads_check_fork();
	this_thread.forking = false;
}

/* Also called by each operation, since a bare clone() or _Fork() runs no handlers. */
void threads_check_fork(void)
{
	pid_t pid = current_pid();

	if (pid == process_id)
		return;
	for (struct thread *thread = threads; thread; thread = thread->next)
		thread->tid = thread == this_thread.self ? current_tid() : TID_FREE;
	STORE(process_id, pid);
}
