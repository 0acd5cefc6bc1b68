/* The calls that each thread was in when a flight recording ended. */
#pragma once

#include "report/recording/reading.h"

/* A visitor for a thread's end, whose context is the reading. */
void note_open_calls(void *context, const struct recorded_thread *thread);

/* As paragraphs of text, or as the member "open" of a JSON object, after a comma. */
void print_open_calls(struct reading *reading);
