#include "core/traps/signal_relays.h"

#include <time.h>

#include "core/hit/small_stack.h"
#include "core/traps/fault_catcher.h"
#include "core/traps/faults.h"
#include "core/traps/signal_masks.h"

#define RELAYS 64
#define RACES_MAX 100
#define LOCK_NAP_NS 50000
#define LOCK_NAPS 20000
#define CONTEXT_NEAR 1024 /* how far above a handler's frame the kernel puts these */
#define INFO_NEAR 8192

int (*libc_sigaction)(int, const struct sigaction *, struct sigaction *);

/* A bit for each signal whose action the kernel has without SIGTRAP in its mask, and with SA_SIGINFO added. */
static uint64_t masks_with_trap, without_info;

/* The same for SA_RESETHAND taken away, which a caught fault would use up, and for an action that was never set. */
static uint64_t resetting, never_set;

/* A bit for each signal whose handler asks for the alternate stack. */
static uint64_t on_stack;

static unsigned reasons;

/* From before the first action is changed for traps, until the last is given back. */
static bool hides_trap;

static uint64_t lock_owner;

/* The owner may be a thread of the process that we were forked from, or have left a probe's handler by longjmp(). */
struct actions_lock actions_lock(void)
{
	static const struct timespec nap = {0, LOCK_NAP_NS};
	const uint64_t all = ~SYNCHRONOUS_SIGNALS, me = (uint64_t)current_pid() << 32 | current_tid();
	struct actions_lock lock;

	set_signal_mask(SIG_BLOCK, &all, &lock.mask);
	lock.taken = LOAD(lock_owner) != me && !is_vfork_child();
	for (int naps = 0; lock.taken; naps++) {
		uint64_t owner = LOAD(lock_owner);

		if ((owner >> 32 != me >> 32 || naps >= LOCK_NAPS) && SWAP_IF(lock_owner, &owner, me))
			break;
		system_call(SYS_nanosleep, (long)&nap, 0, 0, 0, 0, 0);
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

/* But the last serves all the rest, by signal. One that comes while its action is changed may get the old flags. */
#define SHARED_RELAY (RELAYS - 1)

static signal_handler **shared_handler(int signal)
{
	static signal_handler *by_signal[NSIG];

	return &by_signal[signal > 0 && signal < NSIG ? signal : 0];
}

static signal_handler *handler_of(size_t relay, int signal)
{
	return relay == SHARED_RELAY ? LOAD(*shared_handler(signal)) : LOAD(handlers[relay]);
}

/* Does what SA_RESETHAND asks for. Returns the handler to run, which another thread may have used up. */
static OUT_OF_LINE signal_handler *reset_action(int signal, signal_handler *handler)
{
	struct actions_lock lock = actions_lock();
	struct sigaction action;

	probe_mute();
	if (!action_change(signal, NULL, &action) && action.sa_flags & SA_RESETHAND) {
		handler = action.sa_handler == SIG_DFL ? end_by_default : handler;
		action.sa_handler = SIG_DFL;
		action_change(signal, &action, NULL);
	}
	probe_unmute();
	actions_unlock(lock);
	return handler;
}

/*
 * A program can learn a relay's address: by a raw system call, or by a call that was under way as we took over. It may
 * then call it with the signal's number alone.
 */
static OUT_OF_LINE void relay(int signal, siginfo_t *info, void *context, size_t index)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	signal_handler *handler = handler_of(index, signal);
	bool from_kernel = (uintptr_t)context - here < CONTEXT_NEAR && (uintptr_t)info - here < INFO_NEAR &&
			   info->si_signo == signal;
	bool watches_stack = from_kernel && LOAD(reasons) & FOR_STACKS;
	struct small_stack before = {0};
	uintptr_t in_detour;

	if (from_kernel && catcher_mends(info, context))
		return;
	catcher_note_mask_change();
	if (watches_stack)
		before = small_stack_enter(&((ucontext_t *)context)->uc_stack);
	if (from_kernel && LOAD(resetting) & SIGNAL_BIT(signal))
		handler = reset_action(signal, handler);
	in_detour = from_kernel ? fault_show(info, context) : 0;
	if (from_kernel && LOAD(hides_trap))
		run_signal_handler(handler, signal, info, context, LOAD(masks_with_trap) & SIGNAL_BIT(signal));
	else
		handler(signal, info, context);
	if (in_detour)
		fault_resume(context, in_detour);
	if (watches_stack)
		small_stack_leave(before);
	catcher_note_mask_change();
}

#define DEFINE_RELAY(n)                                                   \
	static void relay_##n(int signal, siginfo_t *info, void *context) \
	{                                                                 \
		relay(signal, info, context, n);                          \
	}
#define LIST_RELAY(n) relay_##n,

EACH_RELAY(DEFINE_RELAY)
static signal_handler *const relays[RELAYS] = {EACH_RELAY(LIST_RELAY)};

/* A child of vfork() must leave its parent's handlers as they are, so with no relay left its own runs by itself. */
static signal_handler *relay_for(int signal, signal_handler *handler)
{
	if (handler == relays[SHARED_RELAY])
		return handler;
	for (size_t i = 0; i < SHARED_RELAY; i++) {
		signal_handler *served = NULL;

		if (handler == relays[i] || SWAP_IF(handlers[i], &served, handler) || served == handler)
			return relays[i];
	}
	if (is_vfork_child()) {
		catcher_note_mask_change();
		return handler;
	}
	STORE(*shared_handler(signal), handler);
	return relays[SHARED_RELAY];
}

/* Turns what the kernel has into what the program set. SA_RESETHAND takes a relay away, and leaves its flags. */
static void show_as_set(int signal, signal_handler *shared, struct sigaction *action)
{
	size_t i = 0;

	while (i < RELAYS && action->sa_sigaction != relays[i])
		i++;
	if ((i < RELAYS || !has_handler(action)) && LOAD(without_info) & SIGNAL_BIT(signal))
		action->sa_flags &= ~SA_SIGINFO;
	if (LOAD(masks_with_trap) & SIGNAL_BIT(signal))
		*set_bits(&action->sa_mask) |= TRAP;
	if (LOAD(resetting) & SIGNAL_BIT(signal))
		action->sa_flags |= SA_RESETHAND;
	if (i < RELAYS)
		action->sa_sigaction = i == SHARED_RELAY ? shared : LOAD(handlers[i]);
	if (action->sa_sigaction != end_by_default)
		return;
	action->sa_handler = SIG_DFL;
	if (LOAD(never_set) & SIGNAL_BIT(signal)) {
		action->sa_flags = 0;
		action->sa_restorer = NULL;
	}
}

static void set_bit(uint64_t *bits, int signal, bool on)
{
	if (on != !!(LOAD(*bits) & SIGNAL_BIT(signal)) && !is_vfork_child())
		__atomic_fetch_xor(bits, SIGNAL_BIT(signal), __ATOMIC_RELAXED);
}

static bool is_caught(int signal)
{
	return reasons & FOR_CATCHER && is_memory_signal(signal);
}

static bool needs_relay(int signal, const struct sigaction *action)
{
	return reasons & (FOR_TRAPS | FOR_CATCHER) || (reasons & FOR_FAULTS && is_fault_signal(signal)) ||
	       (reasons & FOR_STACKS && action->sa_flags & SA_ONSTACK);
}

bool relays_watch_stack(int signal, const struct sigaction *action)
{
	return LOAD(reasons) & FOR_STACKS && signal > 0 && signal < NSIG &&
	       (LOAD(on_stack) & SIGNAL_BIT(signal) || (action && action->sa_flags & SA_ONSTACK));
}

/* What the kernel is to have. An ignored signal has to stay so, for exec() to pass that on. */
static struct sigaction relayed(int signal, struct sigaction action)
{
	signal_handler *handler = action.sa_sigaction, *served_by;

	if (is_caught(signal) && action.sa_handler == SIG_IGN)
		catcher_give_up();
	if (is_caught(signal) && action.sa_handler == SIG_DFL)
		handler = end_by_default;
	else if (!has_handler(&action) || !needs_relay(signal, &action))
		return action;
	if (reasons & FOR_TRAPS)
		*set_bits(&action.sa_mask) &= ~TRAP;
	served_by = relay_for(signal, handler);
	if (served_by == handler)
		return action;
	action.sa_sigaction = served_by;
	action.sa_flags |= SA_SIGINFO;
	if (is_caught(signal))
		action.sa_flags &= ~SA_RESETHAND;
	return action;
}

int action_change(int signal, const struct sigaction *action, struct sigaction *old)
{
	signal_handler *shared = handler_of(SHARED_RELAY, signal);
	struct sigaction ours = action ? relayed(signal, *action) : (struct sigaction){0};

	if (libc_sigaction(signal, action ? &ours : NULL, old))
		return -1;
	if (old)
		show_as_set(signal, shared, old);
	if (action) {
		set_bit(&masks_with_trap, signal, *set_bits(&ours.sa_mask) != *set_bits(&action->sa_mask));
		set_bit(&without_info, signal, (ours.sa_flags ^ action->sa_flags) & SA_SIGINFO);
		set_bit(&resetting, signal, (ours.sa_flags ^ action->sa_flags) & SA_RESETHAND);
		set_bit(&never_set, signal, false);
		set_bit(&on_stack, signal, action->sa_flags & SA_ONSTACK);
	}
	return 0;
}

static bool are_alike(const struct sigaction *a, const struct sigaction *b)
{
	return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags &&
	       *set_bits(&a->sa_mask) == *set_bits(&b->sa_mask);
}

/* No other action is touched, since setting one that ignores a signal would discard a pending one. */
static bool needs_setting(int signal, const struct sigaction *action, enum relay_reason changed)
{
	if (changed == FOR_STACKS && !(action->sa_flags & SA_ONSTACK))
		return false;
	if (changed == FOR_CATCHER && is_memory_signal(signal) && action->sa_handler == SIG_DFL)
		return true;
	if (is_caught(signal) && action->sa_handler == SIG_IGN)
		catcher_give_up();
	return has_handler(action) || (LOAD(masks_with_trap) | LOAD(without_info)) & SIGNAL_BIT(signal);
}

static void set_again(int signal, enum relay_reason changed)
{
	struct sigaction wanted, expected, found;

	if (action_change(signal, NULL, &wanted) || !needs_setting(signal, &wanted, changed))
		return;
	/* A call that entered libc before it was replaced takes no lock. What it has set meanwhile is put back. */
	expected = wanted;
	for (int tries = 0;
	     tries < RACES_MAX && action_change(signal, &wanted, &found) == 0 && !are_alike(&found, &expected);
	     tries++) {
		expected = wanted;
		wanted = found;
	}
	if (!are_alike(&wanted, &(struct sigaction){.sa_handler = SIG_DFL}))
		return;
	if (is_caught(signal))
		set_bit(&never_set, signal, true);
	else
		clear_action(signal);
}

void relays_want(enum relay_reason reason, bool now)
{
	bool skips_trap = (reasons | reason) & FOR_TRAPS;

	STORE(reasons, now ? reasons | reason : reasons & ~reason);
	if (reasons & FOR_TRAPS)
		STORE(hides_trap, true);
	for (int signal = 1; signal < NSIG; signal++)
		if (reason == FOR_FAULTS ? is_fault_signal(signal) : signal != SIGTRAP || !skips_trap)
			set_again(signal, reason);
	STORE(hides_trap, reasons & FOR_TRAPS);
}
