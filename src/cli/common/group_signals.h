/* Tells a signal that was sent to our whole process group from one that was sent to us. The kernel does not say. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/*
 * It forks, so it has to come before the first thread, with all signals blocked, and before we take in orphans. If it
 * fails, no signal counts as the group's. Returns a helper that had to become our child, or 0.
 */
pid_t group_signals_watch(void);

/* To be asked once for each signal that comes, by its handler, with the others blocked. */
bool signal_went_to_group(const siginfo_t *info);
