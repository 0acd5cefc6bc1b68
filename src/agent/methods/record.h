/* Puts each call's entry and exit into the ring, as they will stand in the recording. */
#pragma once

#include "agent/collect/collector.h"

extern const struct method record_method;
