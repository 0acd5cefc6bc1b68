/* Watches Go's runtime, which handles signals, starts programs and ends without libc. */
#pragma once

#include "agent/collect/collector.h"
#include "session/control.h"
#include "session/messages.h"

/* The module that has the runtime, or zeros before a start. */
extern struct agent_range go_runtime_module;

/* Within an operation, before any probe on Go code. It does nothing if there is no runtime. */
int go_runtime_start(struct collector *collector, const struct go_answer *answer);

/*
 * Once no such probe is left. Returns true if it has to be called again when no thread is in the agent's code, since
 * one may still be on a hop in Go's padding, or have a trap's signal on its way.
 */
bool go_runtime_stop(bool threads_are_clear);
