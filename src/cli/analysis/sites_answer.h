/* Writes the answer to REQUEST_SITES, all but for the slots, which differ from channel to channel. */
#pragma once

#include "cli/analysis/findings.h"
#include "cli/processes/process_modules.h"
#include "session/catalog.h"

bool put_sites_answer(struct vec *answer, struct catalog *catalog, struct process_modules *process,
		      const struct findings *findings, bool are_targets);
