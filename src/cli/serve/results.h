/* Moves results from the channels into the reports, and lets go of what has ended. Each function takes the results
 * lock. */
#pragma once

#include <sys/types.h>

#include "session/layout.h"

/* Reads every channel once. */
void results_read(void);

/* Closes the channels that no process has any more. */
void results_retire_programs(void);

/* Frees the lanes of processes that have ended, and under the shim alone writes their reports. */
void results_sweep_processes(void);

/* Prints the totals so far. */
void results_print(void);

/* The first rates count from now. */
void results_start_interval(void);

/* Under the shim alone: writes one process's report now, or takes that back. */
void results_report(struct process_id process);
void results_resume(struct process_id process);

void results_note_unprobed(pid_t pid, const char *program, const char *reason);
void results_note_hazard(pid_t pid, const char *program, const char *reason);

/* Writes every report that is not written yet. Returns whether the first is a good one. */
bool results_finish(void);

/* Removes a file that was made for a report and never used. */
void results_discard(void);
