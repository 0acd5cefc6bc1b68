/* What the reports of -i add: the time, and the rates since the report before. Without -i these print nothing. */
#pragma once

#include "report/view.h"

#define RATE_HEADING "     calls/s"

/* These go around each report. */
void interval_begin(struct reporter *reporter);
void interval_end(struct reporter *reporter);

/* The time, as a line ahead of the report, or as members of its JSON object. */
void interval_time_text(struct reporter *reporter);
void interval_time_json(struct reporter *reporter);

/* A row's key is any nonzero number that is the same in each report. Only a live table has a cell for the rate. */
void interval_note_calls(struct reporter *reporter, uint64_t key, uint64_t calls);
void interval_rate_text(struct reporter *reporter, uint64_t key, uint64_t calls);
void interval_rate_json(struct reporter *reporter, uint64_t key, uint64_t calls);
