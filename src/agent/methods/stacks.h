/* `stacks`: counts each thread's distinct stacks in a tree. */
#pragma once

#include "agent/collect/collector.h"

extern const struct method stacks_method;
