/* probe list with no process: maps the files that the targets name, and plans their sites without running anything. */
#pragma once

#include "query/options.h"

/* Sets the exit status, which is FAILURE until then. */
bool run_list(const struct options *options, int *status);
