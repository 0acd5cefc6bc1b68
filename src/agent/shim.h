/* The shim alone: an agent that was preloaded with PROBE set, and has no `probe` behind it yet. */
#pragma once

#include <stdbool.h>

#include "session/handover.h"

/*
 * Starts `probe` as a helper that outlives this process, and returns the descriptor or the segment of its channel. If
 * that fails, the reason has been printed.
 */
bool shim_start_helper(const char *words, enum shim_place place, int *fd, int *segment);
