/* Resolves a session's targets, or the names of functions that the agent stands in for, in one process's modules. */
#pragma once

#include "cli/analysis/findings.h"
#include "cli/processes/process_modules.h"
#include "session/catalog.h"

/* With `bound` NULL, this is a program's start. Notes what it finds in the catalog, unless an IFUNC's choice is
 * unknown. */
bool find_sites(struct catalog *catalog, struct process_modules *process, const uint8_t *bound,
		struct findings *findings);

bool find_named_sites(struct process_modules *process, struct message *names, size_t count, struct findings *findings);
