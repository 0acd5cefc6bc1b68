/* Finds code that makes system calls with instructions of its own, which the agent's stand-ins for libc do not see. */
#pragma once

#include "cli/processes/process_modules.h"

/* Whether any module could so change a signal's mask or action without the agent seeing it, or cannot be read. */
bool own_calls_may_change_signals(const struct process_modules *process);

/* Counts the instructions that the agent has to watch. Unless `sites` is NULL, adds them there. */
size_t find_system_calls_to_watch(const struct process_modules *process, struct vec *sites);
