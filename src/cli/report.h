/* probe report: a recording as a call tree, a table, folded stacks, a flame graph or a Chrome trace. */
#pragma once

#include "query/options.h"

/* Sets the exit status, which is FAILURE until then. */
bool run_report(const struct options *options, int *status);
