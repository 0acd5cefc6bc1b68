/*
 * While traps exist, SIGTRAP must reach our handler and never be blocked. So libc's functions for actions and masks are
 * replaced by ones that keep SIGTRAP out of what the kernel gets, and show the program what it asked for.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <ucontext.h>

#include "core/attach.h"
#include "core/calls.h"
#include "core/operation.h"
#include "core/trap.h"

#define TRAP SIGNAL_BIT(SIGTRAP)

static void (*our_handler)(int, siginfo_t *, void *);

/* The program's action. A writer fills the other one and then switches, so that a signal handler can read it. */
static struct sigaction actions[2];
static unsigned action_now;

static uint64_t masks_with_trap; /* the signals whose sa_mask had SIGTRAP */
static unsigned blocking_threads;
static pthread_key_t exit_key = KEYS_WITHOUT_MALLOC;
static THREAD_LOCAL bool blocked, pending;

static struct {
	int (*sigaction)(int, const struct sigaction *, struct sigaction *);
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

/* The kernel's 64 signals are a set's first word. libc's own helpers may be probed, or hold a trap. */
static uint64_t *bits(const sigset_t *set)
{
	return (uint64_t *)set;
}

static const sigset_t *without_trap(const sigset_t *set, sigset_t *copy)
{
	if (!set || !(*bits(set) & TRAP))
		return set;
	*copy = *set;
	*bits(copy) &= ~TRAP;
	return copy;
}

static void raise_trap(void)
{
	arch_syscall(SYS_tgkill, plain_syscall(SYS_getpid), plain_syscall(SYS_gettid), SIGTRAP, 0, 0, 0);
}

static void set_blocked(bool now)
{
	if (now != blocked)
		ADD(blocking_threads, now ? 1 : -1);
	if (now && !blocked && exit_key < KEYS_WITHOUT_MALLOC) {
		probe_mute();
		pthread_setspecific(exit_key, &exit_key);
		probe_unmute();
	}
	blocked = now;
	if (!blocked && pending) {
		pending = false;
		raise_trap();
	}
}

static void on_exit_thread(void *unused)
{
	(void)unused;
	pending = false;
	set_blocked(false);
}

/* A child of vfork() shares our memory but not our signal state. */
static bool is_borrowed(void)
{
	return plain_syscall(SYS_getpid) != process_id;
}

static int set_program_action(const struct sigaction *action)
{
	struct sigaction ours = {.sa_sigaction = our_handler, .sa_flags = SA_SIGINFO | SA_NODEFER};
	unsigned next = !LOAD(action_now);
	int result;

	ours.sa_flags |= action->sa_handler == SIG_IGN ? SA_RESTART : action->sa_flags & (SA_ONSTACK | SA_RESTART);
	actions[next] = *action;
	STORE(action_now, next);
	probe_mute();
	result = libc.sigaction(SIGTRAP, &ours, NULL);
	probe_unmute();
	return result;
}

static int our_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
	uint64_t bit = signal > 0 && signal <= 64 ? SIGNAL_BIT(signal) : 0, had = LOAD(masks_with_trap) & bit;
	struct sigaction copy, before = actions[LOAD(action_now)];
	bool has = action && *bits(&action->sa_mask) & TRAP;

	if (signal == SIGTRAP) {
		if (action && !is_borrowed())
			set_program_action(action);
		if (old)
			*old = before;
		return 0;
	}
	if (has) {
		copy = *action;
		*bits(&copy.sa_mask) &= ~TRAP;
	}
	if (libc.sigaction(signal, has ? &copy : action, old))
		return -1;
	if (old && had)
		*bits(&old->sa_mask) |= TRAP;
	if (action && has != !!had && !is_borrowed())
		__atomic_fetch_xor(&masks_with_trap, bit, __ATOMIC_RELAXED);
	return 0;
}

static int our_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	bool named = set && *bits(set) & TRAP, before = blocked;
	sigset_t copy;
	int error = libc.pthread_sigmask(how, how == SIG_UNBLOCK ? set : without_trap(set, &copy), old);

	if (error)
		return error;
	if (old && before)
		*bits(old) |= TRAP;
	if (set && (named || how == SIG_SETMASK))
		set_blocked(named && how != SIG_UNBLOCK);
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
	bool blocks = set ? *bits(set) & TRAP : blocked, interrupted = pending && !blocks;

	waiting->set = without_trap(set, &waiting->copy);
	waiting->blocked_before = blocked;
	/* The thread will block it again, so it must go on counting. */
	if (blocked)
		ADD(blocking_threads, 1);
	set_blocked(blocks);
	if (interrupted)
		*thread_errno() = EINTR;
	return !interrupted;
}

static int end_wait(const struct waiting *waiting, int result)
{
	set_blocked(waiting->blocked_before);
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
		*bits(set) |= TRAP;
	return result;
}

static int our_sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	if (!pending || !set || !(*bits(set) & TRAP))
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

	set_blocked(true);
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
		set_signal_mask(SIG_BLOCK, NULL, bits(&set));
	return *bits(&set) & TRAP || (!has_own && blocked);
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

/* These functions must see their real caller and give the kernel a context's own mask, so that is changed in place. */
static void keep_trap_out_of(uint64_t context)
{
	uint64_t *mask = bits(&((ucontext_t *)context)->uc_sigmask);

	if (context && *mask & TRAP)
		*mask &= ~TRAP;
}

static void before_setcontext(struct probe_hit *hit, void *data)
{
	(void)data;
	keep_trap_out_of(probe_arg(hit, 0));
}

static void before_swapcontext(struct probe_hit *hit, void *data)
{
	(void)data;
	keep_trap_out_of(probe_arg(hit, 1));
}

#define REPLACED(name)                                                      \
	{                                                                   \
		"libc.so.6:" #name, (void *)our_##name, (void **)&libc.name \
	}

/* sigprocmask(), signal() and sigwait() go through these too. */
static struct {
	const char *target;
	void *replacement, **original;
	probe_handler *on_entry;
	struct probe *probe;
} replaced[] = {
	REPLACED(sigaction),
	REPLACED(pthread_sigmask),
	REPLACED(sigsuspend),
	REPLACED(ppoll),
	REPLACED(pselect),
	REPLACED(epoll_pwait),
	REPLACED(epoll_pwait2),
	REPLACED(sigpending),
	REPLACED(sigtimedwait),
	REPLACED(pthread_create),
	{"libc.so.6:setcontext", .on_entry = before_setcontext},
	{"libc.so.6:swapcontext", .on_entry = before_swapcontext},
};

static bool restore_functions(void)
{
	for (size_t i = 0; i < COUNT_OF(replaced); i++) {
		if (replaced[i].probe && probe_remove(replaced[i].probe))
			return false;
		if (replaced[i].probe)
			probe_retire(replaced[i].probe);
		replaced[i].probe = NULL;
	}
	return true;
}

/* Sets again each action whose mask has SIGTRAP or had it, through `set`. */
static void rewrite_masks(int (*set)(int, const struct sigaction *, struct sigaction *))
{
	for (int signal = 1; signal <= 64; signal++) {
		struct sigaction action;

		if (signal != SIGTRAP && our_sigaction(signal, NULL, &action) == 0 && *bits(&action.sa_mask) & TRAP)
			set(signal, &action, NULL);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): see patch_groups() */
int signals_take(void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action;
	int error = 0;

	if (!our_handler)
		pthread_key_create(&exit_key, on_exit_thread);
	our_handler = handler;
	if (!replaced[0].probe)
		sigaction(SIGTRAP, NULL, &actions[action_now]);
	for (size_t i = 0; !error && i < COUNT_OF(replaced); i++)
		if (!replaced[i].probe)
			error = probe_create(
				&(struct attach_request){replaced[i].target,
							 {.on_entry = replaced[i].on_entry, .flags = PROBE_NO_TRAP},
							 replaced[i].replacement,
							 replaced[i].original,
							 true,
							 &replaced[i].probe});
	if (error) {
		restore_functions();
		return error;
	}
	action = actions[action_now];
	rewrite_masks(our_sigaction);
	return set_program_action(&action);
}

bool signals_give_back(void)
{
	/* Only a thread itself can really block the signal again. */
	if (LOAD(blocking_threads) > blocked || pending || !restore_functions())
		return false;
	rewrite_masks(libc.sigaction);
	masks_with_trap = 0;
	libc.sigaction(SIGTRAP, &actions[action_now], NULL);
	*operation_signal_mask() |= blocked ? TRAP : 0;
	set_blocked(false);
	return true;
}

void signals_forward(siginfo_t *info, void *context)
{
	static const struct sigaction by_default = {.sa_handler = SIG_DFL};
	struct sigaction action = actions[LOAD(action_now)];
	uint64_t mask = *bits(&action.sa_mask) & ~TRAP;
	bool forced = info->si_code > 0;

	if (!forced && (blocked || action.sa_handler == SIG_IGN)) {
		pending = blocked;
		return;
	}
	if (blocked || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		libc.sigaction(SIGTRAP, &by_default, NULL);
		raise_trap();
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		set_program_action(&by_default);
	set_signal_mask(SIG_BLOCK, &mask, NULL);
	set_blocked(!(action.sa_flags & SA_NODEFER) || *bits(&action.sa_mask) & TRAP);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(SIGTRAP, info, context);
	else
		action.sa_handler(SIGTRAP);
	set_blocked(false);
}
