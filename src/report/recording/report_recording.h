/* Reads a recording, and prints the calls that the options select in the format that they ask for. */
#pragma once

#include "report/recording/reading.h"

/*
 * The caller has read the header, and set the options and both outputs. They are left for it to flush, and a
 * failure is in `out.error`.
 */
void report_recording(struct reading *reading, FILE *file);

void reading_free(struct reading *reading);
