/*
 * Finds out whether a program could run the bootstrap of plant.h. Takes the handover back from one that gets none, and
 * so has no agent to do that.
 */
#pragma once

#include "arch/start.h"
#include "cli/ptrace/tracee.h"

/*
 * Both are for the thread that traces the process, with PTRACE_O_TRACESYSGOOD, after tracee_leave_exec(). They leave it
 * stopped before its first instruction. One call at a time.
 */

/* Makes the bootstrap's system calls, and undoes them. Returns false, with a complaint, if one is refused. */
bool rehearse_bootstrap(struct tracee *tracee, const struct bootstrap_values *values);

/* Removes our variables and closes our descriptors. */
bool unplant(struct tracee *tracee);
