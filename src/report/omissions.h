/* Says what a report leaves out: targets that never matched, skipped functions, processes that were not probed, missed
 * hits and dropped events. */
#pragma once

#include "report/view.h"

/* As the end of a JSON object or as lines of text. */
void omissions_json(struct reporter *reporter);
void omissions_text(struct reporter *reporter, struct out *out);

/* How many targets and functions those list as skipped. */
size_t omissions_skipped(const struct reporter *reporter);

/* The functions whose numbers may be wrong, as a list of struct doubted. If memory is out, `out` gets the error. */
struct vec omissions_doubts(const struct reporter *reporter, struct out *out);
