/* Writes the answer to REQUEST_SITES, all but for the slots, which differ from channel to channel. */
#pragma once

#include "cli/analysis/find_sites.h"

bool put_sites_answer(struct vec *answer, struct catalog *catalog, struct process_modules *process,
		      const struct findings *findings, bool are_targets);
