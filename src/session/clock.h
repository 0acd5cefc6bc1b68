/* Collectors keep time in the processor's ticks, which cost a few nanoseconds to read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

uint64_t clock_ns(void);

/* Whether the processor's counter runs at one rate and agrees between cores. If not, a tick is a nanosecond of
 * clock_ns(). */
bool clock_counter_is_sound(void);

/* Measures the nanoseconds in a tick, to about 0.02%, in a fraction of a millisecond. */
double clock_calibrate(void);
