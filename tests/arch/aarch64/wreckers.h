/* Handlers in assembly. Each adds one to the long at its data, and destroys as much as its path has to allow for. */
#pragma once

#include <probe.h>

enum wrecker_path { NEEDS_FULL, NEEDS_MINIMAL, NEEDS_LIGHT, NEEDS_WIDE, NEEDS_ATOMIC };

extern const struct wrecker {
	probe_handler *handler;
	const char *name;
	long path;
} wreckers[], wreckers_end[];

probe_handler wreck_minimal, wreck_light, wreck_atomic, wreck_wide, wreck_full, wreck_sve, makes_a_system_call,
	makes_a_careful_system_call;
