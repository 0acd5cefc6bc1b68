/* The view of each subcommand that runs a session. */
#pragma once

#include "report/view.h"

extern const struct view *const views[MODES];
