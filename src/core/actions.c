#include "core/actions.h"

#include <time.h>

#include "core/masks.h"

#define RELAYS 64
#define RACES_MAX 100
#define LOCK_NAP_NS 50000
#define LOCK_NAPS 20000
#define CONTEXT_NEAR 1024 /* how far above a handler's frame the kernel puts these */
#define INFO_NEAR 8192

int (*libc_sigaction)(int, const struct sigaction *, struct sigaction *);

/* A bit for each signal whose action the kernel has without SIGTRAP in its mask, and with SA_SIGINFO added. */
static uint64_t masks_with_trap, without_info;

static uint64_t lock_owner;

/* The owner may be a thread of the process that we were forked from, or have left a probe's handler by longjmp(). */
struct actions_lock actions_lock(void)
{
	static const struct timespec nap = {0, LOCK_NAP_NS};
	const uint64_t all = ~SYNCHRONOUS_SIGNALS, me = (uint64_t)current_pid() << 32 | current_tid();
	struct actions_lock lock;

	set_signal_mask(SIG_BLOCK, &all, &lock.mask);
	lock.taken = LOAD(lock_owner) != me && !is_borrowed();
	for (int naps = 0; lock.taken; naps++) {
		uint64_t owner = LOAD(lock_owner);

		if ((owner >> 32 != me >> 32 || naps >= LOCK_NAPS) && SWAP_IF(lock_owner, &owner, me))
			break;
		arch_syscall(SYS_nanosleep, (long)&nap, 0, 0, 0, 0, 0);
	}
	return lock;
}

void actions_unlock(struct actions_lock lock)
{
	if (lock.taken)
		STORE(lock_owner, 0);
	set_signal_mask(SIG_SETMASK, &lock.mask, NULL);
}

/* clang-format off */
#define EIGHT(use, n) use(n##0) use(n##1) use(n##2) use(n##3) use(n##4) use(n##5) use(n##6) use(n##7)
#define EACH_RELAY(use) /* in octal */ \
	EIGHT(use, 00) EIGHT(use, 01) EIGHT(use, 02) EIGHT(use, 03) \
	EIGHT(use, 04) EIGHT(use, 05) EIGHT(use, 06) EIGHT(use, 07)
/* clang-format on */

/* Each relay serves one handler for good, so the kernel still changes a handler and its flags in one step. */
static signal_handler *handlers[RELAYS];

/*
 * A program can learn a relay's address: by a raw system call, or by a call that was under way as we took over. It may
 * then call it with the signal's number alone.
 */
static OUT_OF_LINE void relay(int signal, siginfo_t *info, void *context, size_t index)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	signal_handler *handler = LOAD(handlers[index]);

	if ((uintptr_t)context - here < CONTEXT_NEAR && (uintptr_t)info - here < INFO_NEAR && info->si_signo == signal)
		run_signal_handler(handler, signal, info, context, LOAD(masks_with_trap) & SIGNAL_BIT(signal));
	else
		handler(signal, info, context);
}

#define DEFINE_RELAY(n)                                                   \
	static void relay_##n(int signal, siginfo_t *info, void *context) \
	{                                                                 \
		relay(signal, info, context, n);                          \
	}
#define LIST_RELAY(n) relay_##n,

EACH_RELAY(DEFINE_RELAY)
static signal_handler *const relays[RELAYS] = {EACH_RELAY(LIST_RELAY)};

/* With none left, the handler runs by itself. */
static signal_handler *relay_for(signal_handler *handler)
{
	for (size_t i = 0; i < RELAYS; i++) {
		signal_handler *served = NULL;

		if (handler == relays[i] || SWAP_IF(handlers[i], &served, handler) || served == handler)
			return relays[i];
	}
	return handler;
}

/* Turns what the kernel has into what the program set. SA_RESETHAND takes a relay away, and leaves its flags. */
static void show_as_set(int signal, struct sigaction *action)
{
	size_t i = 0;

	while (i < RELAYS && action->sa_sigaction != relays[i])
		i++;
	if ((i < RELAYS || !has_handler(action)) && LOAD(without_info) & SIGNAL_BIT(signal))
		action->sa_flags &= ~SA_SIGINFO;
	if (LOAD(masks_with_trap) & SIGNAL_BIT(signal))
		*set_bits(&action->sa_mask) |= TRAP;
	if (i < RELAYS)
		action->sa_sigaction = LOAD(handlers[i]);
}

static void set_bit(uint64_t *bits, int signal, bool on)
{
	if (on != !!(LOAD(*bits) & SIGNAL_BIT(signal)) && !is_borrowed())
		__atomic_fetch_xor(bits, SIGNAL_BIT(signal), __ATOMIC_RELAXED);
}

int action_change(int signal, const struct sigaction *action, struct sigaction *old)
{
	bool blocks = false, adds_info = false;
	struct sigaction ours;

	if (action && has_handler(action)) {
		ours = *action;
		blocks = *set_bits(&ours.sa_mask) & TRAP;
		*set_bits(&ours.sa_mask) &= ~TRAP;
		ours.sa_sigaction = relay_for(action->sa_sigaction);
		adds_info = ours.sa_sigaction != action->sa_sigaction && !(ours.sa_flags & SA_SIGINFO);
		ours.sa_flags |= adds_info ? SA_SIGINFO : 0;
		action = &ours;
	}
	if (libc_sigaction(signal, action, old))
		return -1;
	if (old)
		show_as_set(signal, old);
	if (action) {
		set_bit(&masks_with_trap, signal, blocks);
		set_bit(&without_info, signal, adds_info);
	}
	return 0;
}

static int change_with_no_relay(int signal, const struct sigaction *action, struct sigaction *old)
{
	if (libc_sigaction(signal, action, old))
		return -1;
	show_as_set(signal, old);
	set_bit(&masks_with_trap, signal, false);
	set_bit(&without_info, signal, false);
	return 0;
}

static bool are_alike(const struct sigaction *a, const struct sigaction *b)
{
	return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags &&
	       *set_bits(&a->sa_mask) == *set_bits(&b->sa_mask);
}

/* No other action is touched, since setting one that ignores a signal would discard a pending one. */
static void set_again(int signal, int (*set)(int, const struct sigaction *, struct sigaction *))
{
	struct sigaction wanted, expected, found;

	if (signal == SIGTRAP || action_change(signal, NULL, &wanted) ||
	    !(has_handler(&wanted) || (LOAD(masks_with_trap) | LOAD(without_info)) & SIGNAL_BIT(signal)))
		return;
	/* A call that entered libc before it was replaced takes no lock. What it has set meanwhile is put back. */
	expected = wanted;
	for (int tries = 0; tries < RACES_MAX && set(signal, &wanted, &found) == 0 && !are_alike(&found, &expected);
	     tries++) {
		expected = wanted;
		wanted = found;
	}
}

void actions_take(void)
{
	for (int signal = 1; signal < NSIG; signal++)
		set_again(signal, action_change);
}

void actions_give_back(void)
{
	for (int signal = 1; signal < NSIG; signal++)
		set_again(signal, change_with_no_relay);
}
