#include "report/intervals.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

#include "session/clock.h"

void interval_begin(struct reporter *reporter)
{
	reporter->interval.end_ns = clock_ns();
}

void interval_end(struct reporter *reporter)
{
	reporter->interval.start_ns = reporter->interval.end_ns;
}

/* As RFC 3339 has it, in UTC. */
static void print_time(struct out *out)
{
	struct timespec now;
	struct tm parts;
	char text[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(text, sizeof text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
	out_printf(out, "%s.%03ldZ", text, now.tv_nsec / 1000000);
}

void interval_time_text(struct reporter *reporter)
{
	if (!reporter->options->interval_ns)
		return;
	out_text(&reporter->out, "# ");
	print_time(&reporter->out);
	out_text(&reporter->out, "\n");
}

void interval_time_json(struct reporter *reporter)
{
	if (!reporter->options->interval_ns)
		return;
	out_text(&reporter->out, ",\"time\":\"");
	print_time(&reporter->out);
	out_printf(&reporter->out, "\",\"interval_ns\":%" PRIu64,
		   reporter->interval.end_ns - reporter->interval.start_ns);
}

void interval_note_calls(struct reporter *reporter, uint64_t key, uint64_t calls)
{
	uint64_t *noted = hash_map_put(&reporter->interval.calls_before, key);

	if (noted)
		*noted = calls;
	else
		reporter->out.error = ENOMEM;
}

static double rate_of(const struct interval *interval, uint64_t key, uint64_t calls)
{
	uint64_t before = hash_map_get(&interval->calls_before, key);

	return (double)(calls - MIN(before, calls)) * 1e9 / (double)MAX(interval->end_ns - interval->start_ns, 1);
}

void interval_rate_text(struct reporter *reporter, uint64_t key, uint64_t calls)
{
	double rate = reporter->is_live ? rate_of(&reporter->interval, key, calls) : 0;

	if (reporter->is_live)
		out_printf(&reporter->out, " %*.*f", (int)sizeof RATE_HEADING - 2, rate > 0 && rate < 10, rate);
}

void interval_rate_json(struct reporter *reporter, uint64_t key, uint64_t calls)
{
	if (reporter->options->interval_ns)
		out_printf(&reporter->out, ",\"calls_per_second\":%.3f", rate_of(&reporter->interval, key, calls));
}
