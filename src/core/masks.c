#include "core/masks.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <ucontext.h>

#include "core/memory.h"

static bool started, libc_masks_contexts;
static unsigned blocking_threads;
static pthread_key_t exit_key = KEYS_WITHOUT_MALLOC;
static THREAD_LOCAL bool pending;

/* Counts the times that traps began. A thread that blocked SIGTRAP just as they ended may keep an old number. */
static unsigned period;
static THREAD_LOCAL unsigned blocked_in;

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
	arch_syscall(SYS_tgkill, current_pid(), current_tid(), SIGTRAP, 0, 0, 0);
}

bool is_borrowed(void)
{
	return current_pid() != process_id && !this_thread.forking && (!is_uncopied || *is_uncopied);
}

bool trap_is_blocked(void)
{
	return blocked_in && blocked_in == LOAD(period);
}

void trap_set_blocked(bool now)
{
	unsigned next = now ? LOAD(period) : 0;

	if (next == blocked_in || is_borrowed())
		return;
	ADD(blocking_threads, !!next - !!__atomic_exchange_n(&blocked_in, next, __ATOMIC_RELAXED));
	if (now && exit_key < KEYS_WITHOUT_MALLOC) {
		probe_mute();
		pthread_setspecific(exit_key, &exit_key);
		probe_unmute();
	}
	if (!now && pending) {
		pending = false;
		raise_trap();
	}
}

static void on_exit_thread(void *unused)
{
	(void)unused;
	pending = false;
	trap_set_blocked(false);
}

void masks_prepare(void)
{
	if (!period) {
		pthread_key_create(&exit_key, on_exit_thread);
		is_uncopied = map_sparse(sizeof *is_uncopied);
		if (is_uncopied)
			madvise(is_uncopied, sizeof *is_uncopied, MADV_WIPEONFORK);
	}
	if (is_uncopied)
		*is_uncopied = true;
	STORE(period, period + 1);
	trap_set_blocked(false);
}

void masks_after_fork(void)
{
	if (is_uncopied)
		*is_uncopied = true;
	blocking_threads = !!blocked_in;
	pending = false;
}

/* On some ISAs the functions for contexts call sigprocmask(), and so need nothing more. */
void masks_start(void)
{
	const bool before = trap_is_blocked();
	ucontext_t context;

	trap_set_blocked(true);
	getcontext(&context);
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
	pending = trap_is_blocked();
}

bool masks_can_end(void)
{
	return LOAD(blocking_threads) <= trap_is_blocked() && !pending;
}

void run_signal_handler(signal_handler *handler, int signal, siginfo_t *info, void *context, bool blocks_trap)
{
	uint64_t *saved = set_bits(&((ucontext_t *)context)->uc_sigmask);
	bool blocks_after;

	*saved |= trap_is_blocked() && LOAD(started) ? TRAP : 0;
	if (blocks_trap && LOAD(started))
		trap_set_blocked(true);
	handler(signal, info, context);
	blocks_after = *saved & TRAP && LOAD(started);
	*saved &= blocks_after ? ~TRAP : UINT64_MAX;
	trap_set_blocked(blocks_after);
}

static int our_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	bool named = set && *set_bits(set) & TRAP, before = trap_is_blocked(), blocks = named && how != SIG_UNBLOCK;
	sigset_t copy;
	int error = libc.pthread_sigmask(how, how == SIG_UNBLOCK ? set : without_trap(set, &copy), old);

	if (error)
		return error;
	if (old && before)
		*set_bits(old) |= TRAP;
	if (set && (named || how == SIG_SETMASK))
		trap_set_blocked(blocks);
	return 0;
}

/* A call that waits with a mask of its own. */
struct waiting {
	sigset_t copy;
	const sigset_t *set;
	bool blocked_before;
};

/* Returns false if a pending SIGTRAP has interrupted the wait already. */
static bool begin_wait(struct waiting *waiting, const sigset_t *set)
{
	bool blocks = set ? *set_bits(set) & TRAP : trap_is_blocked(), interrupted = pending && !blocks;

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

	if (!result && pending)
		*set_bits(set) |= TRAP;
	return result;
}

static int our_sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	if (!pending || !set || !(*set_bits(set) & TRAP))
		return libc.sigtimedwait(set, info, timeout);
	pending = false;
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
	arch_syscall(SYS_munmap, (long)start, sizeof *start, 0, 0, 0, 0);
	ADD(blocking_threads, -1);
}

static void *start_blocked(void *given)
{
	static const uint64_t trap = TRAP;
	struct start start = *(struct start *)given;

	trap_set_blocked(true);
	set_signal_mask(SIG_UNBLOCK, &trap, NULL);
	drop_start(given);
	return start.routine(start.argument);
}

static bool starts_blocked(const pthread_attr_t *attributes)
{
	sigset_t set = {0};
	bool has_own;

	probe_mute();
	has_own = attributes && pthread_attr_getsigmask_np(attributes, &set) == 0;
	probe_unmute();
	/* libc blocks signals behind our back before it starts a helper thread. */
	if (!has_own)
		set_signal_mask(SIG_BLOCK, NULL, set_bits(&set));
	return *set_bits(&set) & TRAP || (!has_own && trap_is_blocked());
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

/*
 * The functions for contexts must see their real caller, and give the kernel a context's own mask. So SIGTRAP is taken
 * out of that in place, and noted in the set's last word, which the kernel never uses. The note holds for as long as
 * the rest of the mask stays as it is.
 */
#define NOTE_WORD (sizeof(sigset_t) / sizeof(uint64_t) - 1)
#define NOTE UINT64_C(0x9e3779b97f4a7c15)

static uint64_t *mask_in_argument(const struct probe_hit *hit, unsigned n)
{
	ucontext_t *context = (ucontext_t *)probe_arg(hit, n);

	return context && !LOAD(libc_masks_contexts) ? set_bits(&context->uc_sigmask) : NULL;
}

static void before_getcontext(struct probe_hit *hit, void *data)
{
	uint64_t *mask = mask_in_argument(hit, 0), now = 0;

	(void)data;
	if (!mask)
		return;
	if (trap_is_blocked())
		set_signal_mask(SIG_BLOCK, NULL, &now);
	mask[NOTE_WORD] = trap_is_blocked() ? now ^ NOTE : 0;
}

static void take_mask(uint64_t *mask)
{
	if (!mask)
		return;
	if (*mask & TRAP) {
		*mask &= ~TRAP;
		mask[NOTE_WORD] = *mask ^ NOTE;
	}
	trap_set_blocked(mask[NOTE_WORD] == (*mask ^ NOTE));
}

static void before_setcontext(struct probe_hit *hit, void *data)
{
	(void)data;
	take_mask(mask_in_argument(hit, 0));
}

static void before_swapcontext(struct probe_hit *hit, void *data)
{
	before_getcontext(hit, data);
	take_mask(mask_in_argument(hit, 1));
}

#define REPLACED(name)                                                      \
	{                                                                   \
		"libc.so.6:" #name, (void *)our_##name, (void **)&libc.name \
	}

/* sigprocmask() and sigwait() go through these too. */
const struct stand_in mask_functions[MASK_FUNCTIONS] = {
	REPLACED(pthread_sigmask),
	REPLACED(sigsuspend),
	REPLACED(ppoll),
	REPLACED(pselect),
	REPLACED(epoll_pwait),
	REPLACED(epoll_pwait2),
	REPLACED(sigpending),
	REPLACED(sigtimedwait),
	REPLACED(pthread_create),
	{"libc.so.6:getcontext", .on_entry = before_getcontext},
	{"libc.so.6:setcontext", .on_entry = before_setcontext},
	{"libc.so.6:swapcontext", .on_entry = before_swapcontext},
};
