#include "session/clock.h"

#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/syscalls.h"

#define SPAN_NS 400000
#define SPAN_TICKS 10000

uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

struct reading {
	uint64_t ticks, ns;
};

/* Of several tries, the one that was least interrupted. */
static struct reading read_both(void)
{
	struct reading best = {0};
	uint64_t narrowest = UINT64_MAX;

	for (int i = 0; i < 8; i++) {
		uint64_t before = arch_ticks(), ns = clock_ns(), width = arch_ticks() - before;

		if (width < narrowest) {
			narrowest = width;
			best = (struct reading){before + width / 2, ns};
		}
	}
	return best;
}

double clock_calibrate(void)
{
	struct reading first = read_both(), last;

	do
		last = read_both();
	while (last.ns - first.ns < SPAN_NS || last.ticks - first.ticks < SPAN_TICKS);
	return (double)(last.ns - first.ns) / (double)(last.ticks - first.ticks);
}

/* The kernel tests the counter, and keeps watching it. It no longer offers one that has failed. */
bool clock_counter_is_sound(void)
{
	struct vec offered = {0};
	bool is_sound =
		file_read("/sys/devices/system/clocksource/clocksource0/available_clocksource", PAGE_MIN, &offered) ||
		strstr(offered.data, ARCH_CLOCK_SOURCE);

	vec_free(&offered);
	return is_sound;
}
