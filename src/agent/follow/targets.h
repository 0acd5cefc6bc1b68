/* Puts a session's probes on the sites that `probe` names, within an operation. */
#pragma once

#include "agent/collect/collector.h"

/* Probes the session's targets in the modules that are new to it, and tells `probe` what could not be. */
int collector_extend(struct collector *collector);
