/* Starts the engine in the agent, and provides core/process/operation.h there. */
#pragma once

#include "core/process/operation.h" /* provided here */
#include "session/runtime.h"

/* Does nothing the second time. Returns NULL, or why it cannot start. */
const char *engine_start(const uint64_t *auxv, const struct runtime *described);

/* For a thread that ptrace has stopped: the signal mask that it will get back, or NULL again. */
void operations_on_stopped_thread(uint64_t *signal_mask);
