#include "agent/runtime/raw_signals.h"

#include <string.h>

#include "arch/start.h"
#include "base/syscalls.h"

#define FLAG_RESTORER 0x04000000

struct sigaction action_from_kernel(const struct kernel_action *action)
{
	struct sigaction converted = {
		.sa_handler = action->handler, .sa_flags = (int)action->flags, .sa_restorer = action->restorer};

	memcpy(&converted.sa_mask, &action->mask, sizeof action->mask);
	return converted;
}

struct kernel_action action_for_kernel(const struct sigaction *action)
{
	struct kernel_action converted = {action->sa_handler, (uint32_t)action->sa_flags, action->sa_restorer};

	memcpy(&converted.mask, &action->sa_mask, sizeof converted.mask);
	return converted;
}

/* An action keeps the restorer that the program's libc gave it. */
int raw_sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct kernel_action given = action ? action_for_kernel(action) : (struct kernel_action){0}, before;
	void (*restorer)(void) = (void (*)(void))arch_signal_restorer();

	if (restorer && !(given.flags & FLAG_RESTORER) && given.handler != SIG_DFL && given.handler != SIG_IGN) {
		given.flags |= FLAG_RESTORER;
		given.restorer = restorer;
	}
	if (is_libc_signal(signal) ||
	    system_call(SYS_rt_sigaction, signal, action ? (long)&given : 0, (long)&before, sizeof given.mask, 0, 0))
		return -1;
	if (restorer && before.restorer == restorer) {
		before.flags &= ~FLAG_RESTORER;
		before.restorer = NULL;
	}
	if (old)
		*old = action_from_kernel(&before);
	return 0;
}
