/* A recording's calls merged by their paths: as a tree, folded stacks, a flame graph or a pprof profile. */
#pragma once

#include "report/recording/reading.h"

extern const struct reading_format call_paths_format;
