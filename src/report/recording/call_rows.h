/* What the formats share in showing a call or a function. */
#pragma once

#include "report/recording/reading.h"

#define ROW_HEADING "     total      self       calls  function\n"

/* The columns under that heading, and what follows the name. */
void begin_row(struct out *out, uint64_t total_ns, uint64_t self_ns, uint64_t calls);
void end_row(struct out *out, uint64_t unfinished);

/* Whether another function has the same name, and if asked the same module, once those have been counted. */
void count_names(struct reading *reading, bool with_module);
bool has_namesake(const struct reading *reading, const struct recorded_function *function, bool with_module);

/* Writes `a=1, b=2`, or the members of a JSON object. Returns false if the call has no values. */
bool print_call_values(struct reading *reading, const struct recorded_call *call, struct out *out, bool json);
