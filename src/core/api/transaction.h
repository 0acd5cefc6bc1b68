/* What each operation does before and after its own work: follows the loader, and finishes what handlers asked for. */
#pragma once

#include <stdbool.h>

/* Whether this thread is in a handler, or in a callback of an operation. */
bool handler_runs_above(void *caller_sp);

/* Our own frame is left out, or a large one would seem to lie below a handler that was left by longjmp. */
#define called_from_handler() handler_runs_above(__builtin_dwarf_cfa())

/* Runs `work`, which may be NULL, as an operation with the probes and modules up to date. */
int transaction_run(int (*work)(void *), void *context);

/* The same with no work, for when a library was loaded. */
void transaction_on_load(void);
