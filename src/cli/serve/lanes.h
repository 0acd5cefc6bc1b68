/* Finds what a channel holds: its lanes, and its notes of what is missing. All of this is under the results lock. */
#pragma once

#include "cli/serve/session.h"
#include "report/view.h"

/* What was lost in any channel, and is in no report yet. */
extern struct losses {
	uint64_t missed, dropped;
} losses;

/* Gives each lane that has an owner a reader, and takes the notes and the losses. */
void lanes_discover(struct program *program);

/* Takes all out of a lane whose process has ended, and offers it to another. */
void lane_recycle(struct program *program, struct lane_reader *reader);

void note_unprobed(struct process_id process, const char *program, const char *reason, bool is_whole);
