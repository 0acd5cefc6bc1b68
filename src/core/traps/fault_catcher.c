#include "core/traps/fault_catcher.h"

#include "base/util.h"
#include "core/traps/signal_masks.h"

const struct fault_catcher *fault_catcher;

/* A signal that was sent can arrive at any instruction, one of the catcher's included. */
bool catcher_mends(const siginfo_t *info, void *context)
{
	return LOAD(fault_catcher) && is_memory_signal(info->si_signo) && info->si_code > 0 &&
	       !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO) && fault_catcher->mends(context);
}

void catcher_note_mask_change(void)
{
	if (LOAD(fault_catcher))
		fault_catcher->on_mask_change();
}

/* A child of vfork() has actions of its own, and its parent's stay as they are. */
void catcher_give_up(void)
{
	catcher_note_mask_change();
	if (LOAD(fault_catcher) && !is_vfork_child())
		fault_catcher->give_up();
}

/* The same signal is queued again. It arrives as the handler returns, so a core dump has the program's registers. */
void end_by_default(int signal, siginfo_t *info, void *context)
{
	const uint64_t blocked = SIGNAL_BIT(signal);

	(void)context;
	set_signal_mask(SIG_BLOCK, &blocked, NULL);
	catcher_give_up();
	clear_action(signal);
	if (system_call(SYS_rt_tgsigqueueinfo, current_pid(), current_tid(), signal, (long)info, 0, 0))
		system_call(SYS_tgkill, current_pid(), current_tid(), signal, 0, 0, 0);
}
