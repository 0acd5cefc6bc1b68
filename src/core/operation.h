/* The conditions under which the library changes anything: its lock, and what it knows of the process meanwhile. */
#pragma once

#include "base/maps.h"

extern size_t page_size;

/*
 * Runs `work` with the library's lock held, with no module able to unload, and with this thread muted, not cancellable
 * and deaf to signals. Keeps errno.
 */
int operation_run(int (*work)(void *), void *context);

/* Whether this thread is inside operation_run(). */
bool operation_running(void);

/* The rest is for `work`. */

/* The address space, read at first need. Empty if that failed, with a negative errno that can be failed with. */
const struct maps *operation_maps(void);
int operation_maps_error(void);
int operation_maps_fail(void);
void operation_maps_changed(void);

/* Whether nothing can be stopped in the middle of the program's code: no other thread, and no signal in progress. */
bool operation_alone(void);

/* Whether gdb or lldb is tracing this thread. */
bool operation_debugged(void);

/* The signal mask that this thread gets back. */
uint64_t *operation_signal_mask(void);

/* Differs from one operation to the next. */
uint64_t operation_number(void);
