/*
 * The shim on its own has its results in private memory, which exec() would take with it. They go through a memory file
 * to the next program's shim, so that a process reports once, at its exit.
 */
#pragma once

#include "report/reporter.h"

/* With the rings emptied. Leaves the file open among the high descriptors. */
bool carry_out(struct session *session, struct reporter *reporter);

/* Closes the file that an exec() which failed has left. */
void carry_drop(void);

/* Into a session that was just offered. Does nothing unless the last program of this process left results. */
void carry_in(struct session *session, struct reporter *reporter);
