/* The time, for collectors. It is fit for a light handler. */
#pragma once

#include <stdbool.h>

#include "sys.h"

/* Set if the processor's counter cannot be trusted, which holds for the whole machine. */
extern bool ticks_come_from_kernel __attribute__((visibility("hidden")));

uint64_t kernel_ticks(void);

static inline uint64_t ticks_now(void)
{
	return __builtin_expect(ticks_come_from_kernel, 0) ? kernel_ticks() : arch_ticks();
}
