/* A recording's calls one by one, in the Trace Event format that Perfetto and Chrome read. */
#pragma once

#include "report/recording/reading.h"

extern const struct reading_format chrome_trace_format;
