#include "core/patch/trap_safety.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/libc_interface.h"
#include "base/syscalls.h"
#include "core/process/operation.h"
#include "core/process/other_threads.h"
#include "core/process/snapshot.h"
#include "core/resolve/blocked_code.h"

bool traps_are_handled, traps_lack_libc;
uint64_t traps_failed_in;
bool (*traps_may_be_blocked)(void);

/* glibc blocks its own signals too, and only for a moment. The masks of musl look like a program's. */
static enum thread_answer takes_traps(pid_t tid, const char *status, int64_t *memory)
{
	uint64_t blocked = strtoull(status_field(status, "SigBlk"), NULL, 16);

	(void)tid;
	(void)memory;
	if (!(blocked & SIGNAL_BIT(SIGTRAP)) || *status_field(status, "State") == 'Z')
		return THREAD_YES;
	return LIBC_IS_MUSL || blocked & LIBC_SIGNALS ? THREAD_NOT_YET : THREAD_NO;
}

const char *trap_refused(struct module *module, const struct function *function, bool at_entry, bool is_forced)
{
	static uint64_t checked_in;
	static bool checked_handled, deliverable;
	bool is_go = function && function->flags & FUNCTION_GO;

	if (is_go && may_run_blocked(module, function))
		return "it needs a trap, and Go may run it with signals blocked";
	if (!is_go && traps_lack_libc)
		return "it needs a trap, which only a program with a shared glibc 2.35 or later can take";
	/* Past its entry, any of libc's functions may have blocked them itself. */
	if ((module_is_system(module) && !at_entry) || may_run_blocked(module, function))
		return "it needs a trap, and libc may run it with signals blocked";
	if (!is_forced && traps_may_be_blocked && !(module && module->is_offline) && traps_may_be_blocked())
		return "it needs a trap, and a module may block SIGTRAP with a system call instruction; "
		       "PROBE_FORCE_TRAP sets one anyway";
	if (traps_failed_in == snapshot_number())
		return "it needs a trap, and libc's signal functions cannot be probed to keep SIGTRAP deliverable";
	/* Once we hold libc's mask functions, no thread can come to block it, so that check is the one that counts. */
	if (checked_in != snapshot_number() || checked_handled != traps_are_handled)
		deliverable = !(*operation_signal_mask() & SIGNAL_BIT(SIGTRAP)) && other_threads_come_to(takes_traps);
	checked_in = snapshot_number();
	checked_handled = traps_are_handled;
	/* Other tracers, such as strace, pass a SIGTRAP on. A debugger keeps it, and resumes inside the instruction. */
	if (snapshot_is_debugged())
		return "it needs a trap, which the debugger would take for its own";
	return deliverable ? NULL : "it needs a trap, and a thread blocks SIGTRAP";
}
