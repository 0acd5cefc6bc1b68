/* Stands in for the first function of Go's signal handler. */
#pragma once

#include "core/hit/hook.h"

extern const struct replacement go_signal_handler;

/* Within an operation, before that is put in place. */
void go_signals_prepare(void);
