/* Breakpoints, for sites where no branch fits. A trap only sends the thread on to the site's detour. */
#pragma once

#include "core/functions.h"

/* Why a breakpoint in this function would not be safe now, or NULL. */
const char *trap_refused(const struct module *module, const struct function *function);

/* Takes over SIGTRAP, and gives it back once no trap can be on its way. If starting fails, all traps are refused. */
void traps_start(void);
void traps_stop(void);
bool traps_started(void);

/* In signals.c, which keeps the program's own view of SIGTRAP while we hold it. */
int signals_take(void (*handler)(int, siginfo_t *, void *));
bool signals_give_back(void);

/* Does with a SIGTRAP that is not ours what the program asked for. */
void signals_forward(siginfo_t *info, void *context);
