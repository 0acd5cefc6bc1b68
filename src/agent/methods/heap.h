/* Tells `probe` of each block that is allocated or freed. The books are kept there, so a hit takes no lock. */
#pragma once

#include "agent/collect/collector.h"

extern const struct method heap_method;
