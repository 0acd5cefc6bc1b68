/* The session's report, or under the shim alone one for each process. All of this is under the results lock. */
#pragma once

#include "cli/common/output.h"
#include "report/view.h"

struct report {
	struct reporter reporter; /* first, so that a lane's reader leads here */
	struct report *next;
	struct process_id process;
	struct output output;
	bool is_written;
};

extern struct report *reports;

/* Opens the first one. Under the shim alone, `is_first` says that its file takes no suffix. */
bool reports_start(struct process_id process, bool is_first);

/* The one that a process's results go to; NULL if memory is out. */
struct report *report_of(struct process_id process);

/* Prints the totals so far, and frees them. */
void report_print(struct report *report, struct hash_map *totals);

/* Prints all that is left, and frees the totals. What comes later is not shown, unless the report is resumed. */
void report_write(struct report *report, struct hash_map *totals);
void report_resume(struct report *report);

/* Whether it holds results, and could be written. */
bool report_is_good(const struct report *report);

void report_free(struct report *report);
