#include "core/traps/signal_masks.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <ucontext.h>

#include "base/libc_interface.h"
#include "base/sparse_memory.h"
#include "core/hit/thread_storage.h"
#include "core/modules/symbols.h"
#include "core/process/operation.h"

static bool started, libc_masks_contexts;
static unsigned blocking_threads;

/* Counts the times that traps began. A thread that blocked SIGTRAP just as they ended may keep an old number. */
static unsigned period;

/* On a page that is zeroed in a copy of the process, which tells _Fork() from vfork(). */
static bool *is_uncopied;

static struct {
	int (*pthread_sigmask)(int, const sigset_t *, sigset_t *);
	int (*sigsuspend)(const sigset_t *);
	int (*ppoll)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *);
	int (*pselect)(int, fd_set *, fd_set *, fd_set *, const struct timespec *, const sigset_t *);
	int (*epoll_pwait)(int, struct epoll_event *, int, int, const sigset_t *);
	int (*epoll_pwait2)(int, struct epoll_event *, int, const struct timespec *, const sigset_t *);
	int (*sigpending)(sigset_t *);
	int (*sigtimedwait)(const sigset_t *, siginfo_t *, const struct timespec *);
	int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
	long (*syscall)(long, ...);

	/* These are not replaced. The agent is not linked to libc, so they are looked up. */
	int (*getcontext)(ucontext_t *);
	int (*pthread_attr_getsigmask_np)(const pthread_attr_t *, sigset_t *);
} libc;

static const sigset_t *without_trap(const sigset_t *set, sigset_t *copy)
{
	if (!set || !(*set_bits(set) & TRAP))
		return set;
	*copy = *set;
	*set_bits(copy) &= ~TRAP;
	return copy;
}

void raise_trap(void)
{
	system_call(SYS_tgkill, current_pid(), current_tid(), SIGTRAP, 0, 0, 0);
}

bool is_vfork_child(void)
{
	if (current_pid() == process_id || this_thread.forking || (is_uncopied && !*is_uncopied))
		return false;
#ifdef AGENT
	/* The agent is not told of a fork(), but libc then notes the thread's new id. */
	return !thread_join() || this_thread.self->tid != current_tid();
#else
	return true;
#endif
}

/* Its parent's thread sleeps meanwhile, so it can use that one's storage. Only a change is worth a system call. */
struct vfork_child *vfork_child(bool to_change)
{
	struct vfork_child *child = &this_thread.child;

	if (!to_change && !child->pid)
		return NULL;
	if (!is_vfork_child()) {
		child->pid = 0;
		return NULL;
	}
	if (child->pid != current_pid())
		*child = (struct vfork_child){current_pid(), {.blocked_in = this_thread.trap.blocked_in}};
	return child;
}

static struct trap_belief *belief(bool to_change)
{
	struct vfork_child *child = vfork_child(to_change);

	return child ? &child->trap : &this_thread.trap;
}

bool trap_is_blocked(void)
{
	unsigned blocked_in = belief(false)->blocked_in;

	return blocked_in && blocked_in == LOAD(period);
}

/* Until it has changed something, a child of vfork() sees its parent's belief, but not its pending signal. */
static bool trap_is_pending(void)
{
	return belief(false)->is_pending && belief(true)->is_pending;
}

static bool take_pending_trap(void)
{
	if (!trap_is_pending())
		return false;
	belief(false)->is_pending = false;
	return true;
}

/* Returns whether that is news. It calls nothing that could hold a trap. */
static bool note_blocked(bool now)
{
	unsigned next = now ? LOAD(period) : 0;
	struct vfork_child *child;

	if (next == belief(false)->blocked_in)
		return false;
	child = vfork_child(true);
	if (child)
		child->trap.blocked_in = next;
	else
		ADD(blocking_threads,
		    !!next - !!__atomic_exchange_n(&this_thread.trap.blocked_in, next, __ATOMIC_RELAXED));
	return true;
}

void trap_set_blocked(bool now)
{
	if (!note_blocked(now))
		return;
	if (now)
		thread_watch_exit();
	if (!now && take_pending_trap())
		raise_trap();
}

bool trap_block_for_exec(void)
{
	static const uint64_t trap = TRAP;

	if (!LOAD(started) || !trap_is_blocked())
		return false;
	set_signal_mask(SIG_BLOCK, &trap, NULL);
	if (take_pending_trap())
		raise_trap();
	return true;
}

void trap_unblock_in_kernel(void)
{
	static const uint64_t trap = TRAP;

	set_signal_mask(SIG_UNBLOCK, &trap, NULL);
}

static void on_exit_thread(void)
{
	this_thread.trap.is_pending = false;
	trap_set_blocked(false);
}

static void after_fork_in_child(void)
{
	if (is_uncopied)
		*is_uncopied = true;
	blocking_threads = !!this_thread.trap.blocked_in;
	this_thread.trap.is_pending = false;
}

void masks_prepare(void)
{
	if (!period) {
		operation_on_fork(after_fork_in_child);
		libc.getcontext = (void *)symbol_export(module_libc(), "getcontext");
		libc.pthread_attr_getsigmask_np = (void *)symbol_export(module_libc(), "pthread_attr_getsigmask_np");
		thread_exit_hook = on_exit_thread;
		is_uncopied = map_sparse(sizeof *is_uncopied);
		if (is_uncopied)
			madvise(is_uncopied, sizeof *is_uncopied, MADV_WIPEONFORK);
	}
	if (is_uncopied)
		*is_uncopied = true;
	STORE(period, period + 1);
	trap_set_blocked(false);
}

/* On some ISAs the functions for contexts call sigprocmask(), and so need nothing more. */
void masks_start(void)
{
	const bool before = trap_is_blocked();
	ucontext_t context;

	trap_set_blocked(true);
	*set_bits(&context.uc_sigmask) = 0;
	if (libc.getcontext)
		libc.getcontext(&context);
	trap_set_blocked(before);
	STORE(libc_masks_contexts, *set_bits(&context.uc_sigmask) & TRAP);
	STORE(started, true);
}

void masks_end(void)
{
	STORE(started, false);
	trap_set_blocked(false);
}

void trap_hold_back(void)
{
	belief(true)->is_pending = trap_is_blocked();
}

bool masks_can_end(void)
{
	return LOAD(blocking_threads) <= trap_is_blocked() && !trap_is_pending();
}

void run_signal_handler(signal_handler *handler, int signal, siginfo_t *info, void *context, bool blocks_trap)
{
	uint64_t *saved = set_bits(&((ucontext_t *)context)->uc_sigmask);
	bool blocks_after;

	/* The signal has come just before an exec(). */
	if (*saved & TRAP && LOAD(started) && trap_is_blocked())
		trap_unblock_in_kernel();
	*saved |= trap_is_blocked() && LOAD(started) ? TRAP : 0;
	if (blocks_trap && LOAD(started))
		trap_set_blocked(true);
	handler(signal, info, context);
	blocks_after = *saved & TRAP && LOAD(started);
	*saved &= blocks_after ? ~TRAP : UINT64_MAX;
	trap_set_blocked(blocks_after);
}

/* After the kernel has changed the mask. `set` is what the program asked for. */
static void follow_mask_change(int how, const uint64_t *set, uint64_t *old)
{
	if (old && trap_is_blocked())
		*old |= TRAP;
	if (set && (*set & TRAP || how == SIG_SETMASK))
		trap_set_blocked(*set & TRAP && how != SIG_UNBLOCK);
}

static int our_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	uint64_t asked = set ? *set_bits(set) : 0;
	sigset_t copy;
	int error = libc.pthread_sigmask(how, how == SIG_UNBLOCK ? set : without_trap(set, &copy), old);

	if (!error)
		follow_mask_change(how, set ? &asked : NULL, set_bits(old));
	return error;
}

/* Unwinders pass a set that may not be readable, to find out. The kernel reads it before it looks at `how`. */
long masks_change_raw(long (*call)(long, ...), int how, const uint64_t *set, uint64_t *old, size_t size)
{
	bool readable = set && size == sizeof *set && how >= SIG_BLOCK && how <= SIG_SETMASK &&
			system_call(SYS_rt_sigprocmask, -1, (long)set, 0, (long)size, 0, 0) != -EFAULT;
	uint64_t asked = readable ? *set : 0, given = how == SIG_UNBLOCK ? asked : asked & ~TRAP;
	long result = call(SYS_rt_sigprocmask, how, readable ? &given : set, old, size);

	if (!result)
		follow_mask_change(how, readable ? &asked : NULL, old);
	return result;
}

bool masks_are_kept(void)
{
	return LOAD(started);
}

bool masks_cover_contexts(void)
{
	return LOAD(libc_masks_contexts);
}

#ifndef AGENT
static long our_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	bool has_blocked;
	long result;

	if (number == SYS_rt_sigprocmask)
		return masks_change_raw(libc.syscall, (int)a, (const uint64_t *)b, (uint64_t *)c, d);
	if (number != SYS_execve && number != SYS_execveat)
		return libc.syscall(number, a, b, c, d, e, f);
	has_blocked = trap_block_for_exec();
	result = libc.syscall(number, a, b, c, d, e, f);
	if (has_blocked)
		trap_unblock_in_kernel();
	return result;
}
#endif

/* A call that waits with a mask of its own. */
struct waiting {
	sigset_t copy;
	const sigset_t *set;
	bool blocked_before;
};

/* Returns false if a pending SIGTRAP has interrupted the wait already. */
static bool begin_wait(struct waiting *waiting, const sigset_t *set)
{
	bool blocks = set ? *set_bits(set) & TRAP : trap_is_blocked(), interrupted = trap_is_pending() && !blocks;

	waiting->set = without_trap(set, &waiting->copy);
	waiting->blocked_before = trap_is_blocked();
	/* The thread will block it again, so it must go on counting. */
	if (trap_is_blocked())
		ADD(blocking_threads, 1);
	trap_set_blocked(blocks);
	if (interrupted)
		*thread_errno() = EINTR;
	return !interrupted;
}

static int end_wait(const struct waiting *waiting, int result)
{
	trap_set_blocked(waiting->blocked_before);
	if (waiting->blocked_before)
		ADD(blocking_threads, -1);
	return result;
}

static int our_sigsuspend(const sigset_t *set)
{
	struct waiting waiting;

	return end_wait(&waiting, begin_wait(&waiting, set) ? libc.sigsuspend(waiting.set) : -1);
}

static int our_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *set)
{
	struct waiting waiting;

	return end_wait(&waiting, begin_wait(&waiting, set) ? libc.ppoll(fds, count, timeout, waiting.set) : -1);
}

static int our_pselect(int count, fd_set *in, fd_set *out, fd_set *other, const struct timespec *timeout,
		       const sigset_t *set)
{
	struct waiting waiting;

	return end_wait(&waiting,
			begin_wait(&waiting, set) ? libc.pselect(count, in, out, other, timeout, waiting.set) : -1);
}

static int our_epoll_pwait(int fd, struct epoll_event *events, int count, int timeout, const sigset_t *set)
{
	struct waiting waiting;

	return end_wait(&waiting,
			begin_wait(&waiting, set) ? libc.epoll_pwait(fd, events, count, timeout, waiting.set) : -1);
}

static int our_epoll_pwait2(int fd, struct epoll_event *events, int count, const struct timespec *timeout,
			    const sigset_t *set)
{
	struct waiting waiting;

	return end_wait(&waiting,
			begin_wait(&waiting, set) ? libc.epoll_pwait2(fd, events, count, timeout, waiting.set) : -1);
}

static int our_sigpending(sigset_t *set)
{
	int result = libc.sigpending(set);

	if (!result && trap_is_pending())
		*set_bits(set) |= TRAP;
	return result;
}

static int our_sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	if (!trap_is_pending() || !set || !(*set_bits(set) & TRAP))
		return libc.sigtimedwait(set, info, timeout);
	take_pending_trap();
	if (info)
		*info = (siginfo_t){.si_signo = SIGTRAP, .si_code = SI_USER};
	return SIGTRAP;
}

struct start {
	void *(*routine)(void *);
	void *argument;
};

static void drop_start(struct start *start)
{
	system_call(SYS_munmap, (long)start, sizeof *start, 0, 0, 0, 0);
	ADD(blocking_threads, -1);
}

static void *start_blocked(void *given)
{
	struct start start = *(struct start *)given;

	note_blocked(true);
	trap_unblock_in_kernel();
	thread_watch_exit();
	drop_start(given);
	return start.routine(start.argument);
}

/* libc blocks signals behind our back before it starts a helper thread, and what we call here may hold a trap. */
static bool starts_blocked(const pthread_attr_t *attributes)
{
	static const uint64_t trap = TRAP;
	sigset_t own = {0};
	uint64_t now = 0;
	bool has_own;

	set_signal_mask(SIG_UNBLOCK, attributes ? &trap : NULL, &now);
	probe_mute();
	has_own =
		attributes && libc.pthread_attr_getsigmask_np && libc.pthread_attr_getsigmask_np(attributes, &own) == 0;
	probe_unmute();
	if (now & TRAP)
		set_signal_mask(SIG_BLOCK, &trap, NULL);
	return has_own ? *set_bits(&own) & TRAP : now & TRAP || trap_is_blocked();
}

/* A thread that is to start with SIGTRAP blocked counts as blocking from here on. */
static int our_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
			      void *argument)
{
	struct start *start;
	int error;

	if (!starts_blocked(attributes))
		return libc.pthread_create(thread, attributes, routine, argument);
	start = map_sparse(sizeof *start);
	if (!start)
		return EAGAIN;
	*start = (struct start){routine, argument};
	ADD(blocking_threads, 1);
	error = libc.pthread_create(thread, attributes, start_blocked, start);
	if (error)
		drop_start(start);
	return error;
}

/* sigprocmask() and sigwait() go through these too. */
const struct stand_in mask_functions[MASK_FUNCTIONS] = {
	REPLACED(pthread_sigmask), REPLACED(sigsuspend),   REPLACED(ppoll),
	REPLACED(pselect),	   REPLACED(epoll_pwait),  REPLACED_IF_PRESENT(epoll_pwait2),
	REPLACED(sigpending),	   REPLACED(sigtimedwait), REPLACED(pthread_create),
#ifndef AGENT
	REPLACED(syscall),
#endif
};
