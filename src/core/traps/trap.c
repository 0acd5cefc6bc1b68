#include "core/traps/trap.h"

#include <time.h>

#include "base/file.h"
#include "core/hit/site_table.h"
#include "core/patch/trap_safety.h"
#include "core/process/other_threads.h"
#include "core/process/snapshot.h"
#include "core/traps/concealment.h"
#include "core/traps/sigtrap_action.h"

/* More processor time than it takes to deliver a signal and leave our handler's first line. */
#define DELIVERY_NS 200000

/* A thread that hit a breakpoint just before it was removed is running, and takes the signal within microseconds. */
static enum thread_answer has_no_trap_coming(pid_t tid, const char *status, int64_t *first_seen)
{
	clockid_t clock = (clockid_t)(~(unsigned)tid << 3 | 6); /* the kernel's encoding of a thread's CPU clock */
	struct timespec used;
	int64_t now;

	if (strchr("SZ", *status_field(status, "State")) || clock_gettime(clock, &used))
		return THREAD_YES;
	now = used.tv_sec * 1000000000 + used.tv_nsec;
	*first_seen = *first_seen ? *first_seen : now;
	return now - *first_seen > DELIVERY_NS ? THREAD_YES : THREAD_NOT_YET;
}

/* The breakpoint may be gone by now, and the detour does the same as the instruction that is back. */
static void on_trap(int signal, siginfo_t *info, void *context)
{
	const struct site *site = site_find(arch_trap_address(info, context));

	(void)signal;
	if (site && site->trapped)
		arch_trap_resume(context, LOAD(site->current)->code);
	else
		signals_forward(info, context);
}

void traps_start(void)
{
	traps_are_handled = concealment_start() == 0 && signals_take(on_trap) == 0;
	if (!traps_are_handled)
		traps_failed_in = snapshot_number();
}

void traps_stop(void)
{
	if (traps_are_handled && other_threads_come_to(has_no_trap_coming))
		traps_are_handled = !signals_give_back();
}
