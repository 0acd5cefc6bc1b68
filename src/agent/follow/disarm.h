/* Takes a session's probes off again, and frees what it had. All within an operation. */
#pragma once

#include "agent/collect/collector.h"

/*
 * Takes its probes off. While calls are open, their guards stay with the heir. Returns 0 or a negative errno:
 * -ETIMEDOUT if a handler is still running.
 */
int collector_disarm(struct collector *collector);

/* Frees a disarmed collector, and leaves its channel. Returns false if a thread is still using that. */
bool collector_close(struct collector *collector);
