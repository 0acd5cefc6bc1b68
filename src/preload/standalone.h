/* The shim with no `probe` behind it: each process keeps its own results, and reports at its own exit. */
#pragma once

#include "preload/collector.h"

bool standalone_start(const char *words, struct complaint *complaint);
