/* A session's life in this process. */
#pragma once

#include "agent/collect/collector.h"
#include "session/control.h"

/* Attaches a session's probes, and what following the process takes. `is_stopped` is for a thread that ptrace has
 * stopped. */
int session_arm(struct collector *collector, bool is_stopped);

/* On such a thread. Returns 0 or a negative errno; or how many calls keep a stub, while there is hope. */
int session_detach(struct collector *collector, const struct control *control);
