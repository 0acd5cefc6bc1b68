/* Collectors keep time in the processor's ticks, which cost a few nanoseconds to read. */
#pragma once

#include <stdint.h>

#include "sys.h"

uint64_t clock_ns(void);

/* Measures the nanoseconds in a tick, to about 0.02%, in a fraction of a millisecond. */
double clock_calibrate(void);
