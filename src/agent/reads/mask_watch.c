#include "agent/reads/mask_watch.h"

#include "agent/reads/safe_read.h"
#include "agent/runtime/loader_view.h"
#include "base/seccomp_filter.h"
#include "core/probes/stand_ins.h"
#include "core/traps/concealment.h"
#include "core/traps/signal_masks.h"

static struct probe *probe;

static void on_masking(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	plain_loads_note_masking();
}

static void on_sigmask(struct probe_hit *hit, void *unused)
{
	if (probe_arg(hit, 1))
		on_masking(hit, unused);
}

static void on_ending(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	plain_loads_note_ending();
}

static void on_ioctl(struct probe_hit *hit, void *unused)
{
	(void)unused;
	safe_reads_before_call(SYS_ioctl, probe_arg(hit, 1));
}

/* An action that is set or read past libc must be the program's own. */
static void on_syscall(struct probe_hit *hit, void *unused)
{
	int number = (int)probe_arg(hit, 0);

	if (number == SYS_rt_sigaction && !is_vfork_child())
		plain_loads_give_up();
	else if (number == SYS_rt_sigaction || number == SYS_rt_sigprocmask || number == SYS_sigaltstack)
		on_masking(hit, unused);
	else
		safe_reads_before_call(number, probe_arg(hit, 2));
}

static bool allows_catching(const struct sandbox *filters)
{
	static const int needed[] = {SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
				     SYS_getpid,       SYS_gettid,	   SYS_tgkill};

	for (size_t i = 0; filters && i < COUNT_OF(needed); i++)
		if (!filters_let_pass((struct filter_list){filters->words, filters->size},
				      &(struct seccomp_data){.nr = needed[i], .arch = ARCH_AUDIT}))
			return false;
	return true;
}

void mask_watch_before_filters(const struct sandbox *filters)
{
	if (!allows_catching(filters))
		plain_loads_give_up();
}

/*
 * sigprocmask() and siglongjmp() go through pthread_sigmask(). libc blocks signals by itself before it starts a helper
 * thread, and after a thread's destructors, and in both cases may then call the program's allocator. With any other
 * libc than the usual one, follow/own_system_calls.c sees each change of a mask.
 */
void mask_watch_start(bool has_own_system_calls)
{
	static const struct stand_in functions[] = {
		{"libc.so.6:pthread_sigmask", .on_entry = on_sigmask},
		{"libc.so.6:setcontext", .on_entry = on_masking},
		{"libc.so.6:swapcontext", .on_entry = on_masking},
		{"libc.so.6:pthread_create", .on_entry = on_masking},
		{"libc.so.6:__call_tls_dtors", .on_entry = on_ending},
		{"libc.so.6:syscall", .on_entry = on_syscall},
		{"libc.so.6:sigaltstack", .on_entry = on_masking},
		{"libc.so.6:ioctl", .on_entry = on_ioctl},
	};
	bool is_watched =
		!concealment_start() && (runtime.is_usual ? !stand_ins_attach(functions, COUNT_OF(functions), &probe)
							  : concealment_holds_actions());

	if (!is_watched || has_own_system_calls || !allows_catching(LOAD(sandbox)))
		plain_loads_give_up();
	else
		plain_loads_start();
}

void mask_watch_stop(void)
{
	plain_loads_stop();
	stand_ins_detach(&probe);
}
