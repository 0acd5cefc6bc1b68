/*
 * The shim on its own has its results in private memory, which exec() would take with it. They go through a memory file
 * to the next program's shim, so that a process reports once, at its exit.
 */
#pragma once

#include "report/reporter.h"

/* With the rings emptied. Returns a descriptor that outlasts exec(), or -1. */
int carry_out(struct session *session, struct reporter *reporter);

/* Into a session that was just offered. Does nothing unless the last program of this process left results. */
void carry_in(struct session *session, struct reporter *reporter);
