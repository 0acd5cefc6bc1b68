/* libc's functions for contexts and for spawning bear on SIGTRAP too. They get entry probes, and are not replaced. */
#pragma once

#include "core/probes/stand_ins.h"

#define WATCHED_FUNCTIONS 7
extern const struct stand_in watched_functions[WATCHED_FUNCTIONS];
