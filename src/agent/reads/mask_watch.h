/* Sees the ways in which a program changes its signal masks, for the sake of plain_loads.h. */
#pragma once

#include "agent/runtime/sandbox.h"

/* Within an operation. Starts plain loads, or gives them up if some module makes system calls that we cannot see. */
void mask_watch_start(bool has_own_system_calls);
void mask_watch_stop(void);

/* Gives up plain loads if these seccomp filters forbid what catching a fault takes. */
void mask_watch_before_filters(const struct sandbox *filters);
