#include "agent/reads/plain_loads.h"

#include "agent/runtime/loader_view.h"
#include "agent/runtime/sandbox.h"
#include "arch/caught_load.h"
#include "base/syscalls.h"
#include "core/hit/grace_period.h"
#include "core/modules/module.h"
#include "core/traps/fault_catcher.h"
#include "core/traps/sigtrap_action.h"

#define NEXT_PERIOD (UINT64_C(1) << 32)
#define NO_MARK UINT64_MAX
#define HITS_BETWEEN_ASKING 256
#define FAULT_STACK 8192 /* holds a signal's frame, or else the kernel refuses so small a stack */
#define WAIT_NAP_NS 50000
#define WAIT_NAPS 20000

uint64_t plain_loads_period = NEXT_PERIOD;
uintptr_t plain_loads_libc;

static size_t libc_size;
static bool is_on, is_given_up;

/* libc blocks signals with instructions of its own, and then calls its own functions. */
static bool may_be_masked_by_libc(const struct probe_hit *hit, uintptr_t module_low)
{
	return module_low == plain_loads_libc && (!hit->caller || (uintptr_t)hit->caller - module_low < libc_size);
}

/* A fault's frame may go on the alternate stack, which the program has sized for its own needs. */
static bool has_room_for_fault(void)
{
	stack_t stack = {.ss_flags = SS_DISABLE};

	system_call(SYS_sigaltstack, 0, (long)&stack, 0, 0, 0, 0);
	return stack.ss_flags & SS_DISABLE || (!(stack.ss_flags & SS_ONSTACK) && stack.ss_size >= FAULT_STACK);
}

/* What is learnt must outlast the hit. A child of vfork(), or a hit within a hit, would speak for another. */
static void ask_for_mask(struct thread *thread)
{
	uint64_t period = LOAD(plain_loads_period), mask = UINT64_MAX;

	if (!LOAD(is_on) || thread->cells_in_use != thread->cells || thread->masking_mark == thread->hot.mark ||
	    thread->ending_tid == cached_tid() || thread->small_stack.size)
		return;
	if (thread->hits_to_wait) {
		thread->hits_to_wait--;
		return;
	}
	set_signal_mask(SIG_BLOCK, NULL, &mask);
	if (mask & (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)) || current_tid() != cached_tid() || !has_room_for_fault())
		thread->hits_to_wait = HITS_BETWEEN_ASKING;
	else
		thread->takes_faults = period | (uint32_t)cached_tid();
}

static bool takes_faults(const struct thread *thread)
{
	return thread->takes_faults == (LOAD(plain_loads_period) | (uint32_t)cached_tid());
}

void plain_loads_decide_slowly(const struct probe_hit *hit, uintptr_t module_low)
{
	struct thread *thread = running_thread();
	bool is_in_doubt = may_be_masked_by_libc(hit, module_low);

	if (!is_in_doubt && !takes_faults(thread))
		ask_for_mask(thread);
	if (is_in_doubt || !takes_faults(thread))
		thread->loading_mark = NO_MARK;
}

static void forget_mask(void)
{
	struct thread *thread = running_thread();

	if (!thread)
		return;
	thread->loading_mark = NO_MARK;
	thread->takes_faults = thread->hits_to_wait = 0;
}

void plain_loads_note_masking(void)
{
	forget_mask();
	running_thread()->masking_mark = running_thread()->hot.mark;
}

void plain_loads_note_ending(void)
{
	forget_mask();
	running_thread()->ending_tid = cached_tid();
}

static bool mends(void *context)
{
	uintptr_t *pc = arch_context_pc(context), after = after_caught_load(*pc);

	if (after)
		*pc = after;
	return after;
}

static bool is_loading(const struct thread *thread)
{
	uint64_t mark = LOAD(thread->hot.mark);

	return mark && LOAD(thread->loading_mark) == mark;
}

static void end_period(void)
{
	int naps = 0;

	STORE(is_given_up, true);
	if (!__atomic_exchange_n(&is_on, false, __ATOMIC_SEQ_CST))
		return;
	__atomic_fetch_add(&plain_loads_period, NEXT_PERIOD, __ATOMIC_SEQ_CST);
	forget_mask();
	threads_sync();
	for (struct thread *thread = LOAD(threads); thread; thread = thread->next) {
		while (is_loading(thread) && !thread_is_dead(thread) && naps++ < WAIT_NAPS)
			nap(WAIT_NAP_NS);
		STORE(thread->loading_mark, NO_MARK);
	}
}

void plain_loads_start(void)
{
	static const struct fault_catcher catcher = {mends, forget_mask, end_period};
	const struct module *libc = runtime.is_usual ? module_libc() : NULL;

	if (is_on || is_given_up)
		return;
	plain_loads_libc = libc ? libc->low : UINTPTR_MAX;
	libc_size = libc ? libc->high - libc->low : 0;
	STORE(fault_catcher, &catcher);
	catcher_hold(true);
	/* A thread that gives them up meanwhile sees the first store, or we see its own. */
	__atomic_store_n(&is_on, !LOAD(is_given_up), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&is_given_up, __ATOMIC_SEQ_CST))
		plain_loads_give_up();
}

void plain_loads_give_up(void)
{
	end_period();
	probe_mute();
	if (LOAD(fault_catcher))
		catcher_hold(false);
	probe_unmute();
}

void plain_loads_stop(void)
{
	plain_loads_give_up();
	STORE(is_given_up, false);
}
