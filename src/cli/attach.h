/* probe ... -p PID: runs a session in a process that is running already. */
#pragma once

#include "query/options.h"

/* Sets the exit status, which is FAILURE until then. */
bool run_on_processes(const struct options *options, int *status);
