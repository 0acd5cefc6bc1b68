#include "core/traps/concealment.h"

#include "core/probes/stand_ins.h"
#include "core/traps/signal_relays.h"
#include "core/traps/sigtrap_action.h"
#include "core/unwind/own_objects.h"
#include "core/unwind/program_frames.h"

static struct probe *probe;
static bool is_started, holds_actions, replaces_sigaction = true;

static void hold_actions(bool now)
{
	if (holds_actions != now)
		faults_hold(now);
	holds_actions = now;
}

int concealment_start(void)
{
	/* signal() goes through sigaction(). A static program may have a backtrace() of its own. */
	static const struct stand_in functions[] = {
		{"?libc.so.6:_dl_find_object", {(void *)find_any_object, (void **)&libc_find_object}},
		{"?libc.so.6:dl_iterate_phdr", {(void *)iterate_all_objects, (void **)&libc_iterate_objects}},
		{"?libc.so.6:__backtrace", {(void *)program_backtrace, (void **)&libc_backtrace}},
		{"libc.so.6:sigaction", {(void *)our_sigaction, (void **)&libc_sigaction}},
	};
	int error = is_started ? 0 : stand_ins_attach(functions, COUNT_OF(functions) - !replaces_sigaction, &probe);

	is_started = !error;
	hold_actions(is_started && libc_sigaction);
	return error;
}

void concealment_stop(void)
{
	hold_actions(false);
	is_started = stand_ins_detach(&probe) != 0;
}

void concealment_use_sigaction(int (*function)(int, const struct sigaction *, struct sigaction *))
{
	hold_actions(false);
	replaces_sigaction = false;
	libc_sigaction = function;
}

bool concealment_holds_actions(void)
{
	return holds_actions;
}
