/* Fails or delays the calls that --when and --chance pick. */
#pragma once

#include "agent/collect/collector.h"

extern const struct method inject_method;
