#include "core/thread.h"

#include <errno.h>
#include <pthread.h>

#include "core/calls.h"

#define REUSE_TRIES 8
#define ABANDONED_BELOW 256 /* more than the routines' frames differ by, and less than any of them with its callee */
#define ABANDONED_ABOVE 16384
#define MAIN_STACK_SURE (8 << 20)

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct hot_thread blocked = {.mark = 1};

THREAD_LOCAL struct hot_thread *hot_thread = &blocked;
THREAD_LOCAL struct thread_state this_thread;
struct thread *threads;
uint64_t unattributed_misses;
pid_t process_id;
ptrdiff_t errno_offset;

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

bool thread_is_dead(pid_t tid)
{
	return tid == TID_FREE || (tid > 0 && arch_syscall(SYS_tgkill, process_id, tid, 0, 0, 0, 0) == -ESRCH);
}

/* Looks at a few blocks only, so that starting many threads stays linear. */
static struct thread *reuse_block(pid_t tid)
{
	struct thread *thread = LOAD(reuse_cursor);

	for (int tries = 0; tries < REUSE_TRIES && (thread || (thread = LOAD(threads))); tries++) {
		pid_t owner = LOAD(thread->tid);

		if (thread_is_dead(owner) && SWAP_IF(thread->tid, &owner, tid)) {
			STORE(reuse_cursor, thread);
			return thread;
		}
		thread = thread->next;
	}
	STORE(reuse_cursor, thread);
	return NULL;
}

static struct thread *new_block(pid_t tid)
{
	struct thread *thread = map_sparse(sizeof *thread);

	if (!thread)
		return NULL;
	thread->tid = tid;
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
	if (!thread && ((tid > 0 && (thread = reuse_block(tid))) || (thread = new_block(tid)))) {
		thread->peeking &= ~1U;
		thread->hot.mark = 0;
		thread->hot.counters[0] = thread->counts;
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

/* Hits can come later still, from libc's last steps, so the block itself is left for a new thread to find. */
static void on_exit_thread(void *unused)
{
	struct thread *thread = this_thread.self;

	(void)unused;
	if (!thread)
		return;
	probe_mute();
	thread->hot.mark = 0;
	calls_close(thread, (uintptr_t)__builtin_frame_address(0));
	probe_unmute();
}

void thread_watch_exit(struct probe_hit *hit, void *thread)
{
	(void)hit;
	probe_mute();
	if (exit_key < KEYS_WITHOUT_MALLOC)
		pthread_setspecific(exit_key, thread);
	probe_unmute();
}

/*
 * What a handler calls lies well below its frame. So if we stand on that frame or just above it, and not on a signal
 * stack that happens to lie there, the handler is gone. Far above it may lie another stack, which the handler switched
 * to, unless the frame is on the main one.
 */
bool thread_in_handler(struct thread *thread, uintptr_t here)
{
	int64_t above =
		(int64_t)((here << MARK_FRAME_SHIFT) - (thread->hot.mark & ~UINT64_C(0xffff))) >> MARK_FRAME_SHIFT;
	bool on_main_stack =
		(uintptr_t)__libc_stack_end - (here - above) < MAIN_STACK_SURE && here < (uintptr_t)__libc_stack_end;
	stack_t stack;

	if (!thread->hot.mark)
		return false;
	if (above <= -ABANDONED_BELOW || (above > ABANDONED_ABOVE && !on_main_stack))
		return true;
	stack.ss_flags = 0;
	if (above >= ABANDONED_BELOW &&
	    (arch_syscall(SYS_sigaltstack, 0, (long)&stack, 0, 0, 0, 0) || stack.ss_flags & SS_ONSTACK))
		return true;
	thread->peeking += thread->peeking & 1;
	thread->hot.mark = 0;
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
		count += __atomic_load_n(&thread->counts[site_id], __ATOMIC_RELAXED);
	return count;
}

void threads_drop_counters(unsigned set)
{
	for (struct thread *thread = LOAD(threads); thread; thread = thread->next)
		STORE(thread->hot.counters[set], NULL);
}

void threads_start(void)
{
	process_id = current_pid();
	errno_offset = (ptrdiff_t)((uintptr_t)&errno - (uintptr_t)&this_thread);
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
