#include "agent/runtime/ticks.h"

#include <time.h>

#include "base/syscalls.h"
#include "session/clock.h"

bool ticks_come_from_kernel;

/* With such a counter the vDSO mostly makes this call too. */
uint64_t kernel_ticks(void)
{
	struct timespec now = {0};

	system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0, 0, 0, 0);
	return now.tv_sec * SECOND + now.tv_nsec;
}
