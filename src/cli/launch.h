/* probe ... -- COMMAND: runs the command with the shim preloaded. */
#pragma once

#include "query/options.h"

/* Sets the exit status, which is FAILURE until then. */
bool run_command(const struct options *options, int *status);
