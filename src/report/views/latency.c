#include "report/views/latency.h"

#include <inttypes.h>
#include <stdio.h>

#include "report/tables/table.h"
#include "session/histogram.h"

#define HISTOGRAMS_SHOWN 5
#define TIME_WIDTH 10

enum { TOTAL, P50, P99, LONGEST, TIMES };

/* A function's totals are its buckets, and then these. */
enum {
	TOTAL_TICKS = HISTOGRAM_BUCKETS,
	LONGEST_TICKS,
	OCTAVES_USED,
	LEFT_CALLS,
	OPEN_CALLS,
	INLINED_CALLS,
	CROSSED_CALLS
};

static void gather_octave(const struct gathering *gathering, uint32_t function, struct octave *octave, size_t first,
			  uint64_t due)
{
	for (size_t bucket = first; bucket < first + HISTOGRAM_STEPS; bucket++) {
		uint64_t calls = LOAD(octave->buckets[bucket - first]);

		if (bucket == due_bucket(due))
			calls = MAX(calls, due_count(due));
		gather_number(gathering, &calls, total_key(function, bucket));
	}
	if (gathering->empties)
		*octave = (struct octave){0};
}

static void gather_entry(const struct gathering *gathering, uint32_t function, void *entry)
{
	struct histogram *histogram = channel_at(gathering->channel, LOAD(*(shared_offset *)entry), sizeof *histogram);
	uint64_t *longest, max = histogram ? LOAD(histogram->max) : 0, due = histogram ? LOAD(histogram->due) : 0;

	if (!histogram)
		return;
	gather_number(gathering, &histogram->total, total_key(function, TOTAL_TICKS));
	gather_number(gathering, &histogram->left, total_key(function, LEFT_CALLS));
	gather_number(gathering, &histogram->open, total_key(function, OPEN_CALLS));
	gather_number(gathering, &histogram->inlined, total_key(function, INLINED_CALLS));
	gather_number(gathering, &histogram->crossed, total_key(function, CROSSED_CALLS));
	breakdowns_gather_slowest(gathering, function, LOAD(histogram->slowest));
	longest = total_at(gathering->reporter, gathering->totals, total_key(function, LONGEST_TICKS));
	*longest = MAX(*longest, max);
	if (gathering->empties)
		histogram->max = histogram->covered = histogram->due = 0;
	for (unsigned i = 0; i < HISTOGRAM_OCTAVES; i++) {
		struct octave *octave = channel_at(gathering->channel, LOAD(histogram->octaves[i]), sizeof *octave);

		if (!octave)
			continue;
		*total_at(gathering->reporter, gathering->totals, total_key(function, OCTAVES_USED)) |= UINT64_C(1)
													<< i;
		gather_octave(gathering, function, octave, (size_t)i * HISTOGRAM_STEPS, due);
	}
}

static void gather(const struct gathering *gathering, struct lane *lane)
{
	gather_entries(gathering, lane, sizeof(shared_offset), gather_entry);
	breakdowns_gather_groups(gathering, lane);
}

/* A pair may start in one lane and end in another, and the two are not read at the same moment. */
static void fill(const struct reporter *reporter, struct row *row)
{
	uint64_t used = row_total(row, OCTAVES_USED);

	(void)reporter;
	row->left = row_total(row, LEFT_CALLS);
	row->open = MAX((int64_t)row_total(row, OPEN_CALLS), 0);
	row->rank = row_total(row, TOTAL_TICKS);
	for (int i = 0; used && i < HISTOGRAM_BUCKETS; i++) {
		uint64_t calls = used >> i / HISTOGRAM_STEPS & 1 ? row_total(row, i) : 0;

		row->calls += calls;
		distribution_add(&row->times, i, calls);
	}
	distribution_bound(row->times, 0, row_total(row, LONGEST_TICKS), row->rank);
}

static void find_times(const struct reporter *reporter, const struct distribution *spread, double ns[TIMES])
{
	double ns_per_tick = reporter->settings->ns_per_tick;

	ns[TOTAL] = spread ? (double)spread->total * ns_per_tick : 0;
	ns[P50] = (double)distribution_percentile(spread, 50, false) * ns_per_tick;
	ns[P99] = (double)distribution_percentile(spread, 99, false) * ns_per_tick;
	ns[LONGEST] = spread ? (double)spread->max * ns_per_tick : 0;
}

/* A live table is cut at the terminal's edge, so a narrow one gives up times for its names and keys. */
static bool is_shown(const struct reporter *reporter, size_t time)
{
	static const unsigned columns_needed[TIMES] = {[TOTAL] = 120, [P50] = 80, [LONGEST] = 100};

	return !reporter->is_live || reporter->out.columns >= columns_needed[time];
}

static void print_tally_text(struct reporter *reporter, const struct tally *tally)
{
	double ns[TIMES];

	find_times(reporter, tally->spread, ns);
	table_calls_text(reporter, &(struct row){.calls = tally->calls});
	for (size_t i = 0; i < TIMES; i++)
		if (is_shown(reporter, i))
			out_duration(&reporter->out, TIME_WIDTH, ns[i]);
}

static void print_tally_json(struct reporter *reporter, const struct tally *tally)
{
	double ns[TIMES];

	find_times(reporter, tally->spread, ns);
	table_calls_json(reporter, &(struct row){.calls = tally->calls});
	out_printf(&reporter->out, ",\"total_ns\":%.0f,\"p50_ns\":%.0f,\"p99_ns\":%.0f,\"max_ns\":%.0f", ns[TOTAL],
		   ns[P50], ns[P99], ns[LONGEST]);
}

static void print_text(struct reporter *reporter, const struct row *row)
{
	print_tally_text(reporter, &(struct tally){.calls = row->calls, .spread = row->times});
}

static void print_json(struct reporter *reporter, const struct row *row)
{
	print_tally_json(reporter, &(struct tally){.calls = row->calls, .spread = row->times});
	out_printf(&reporter->out, ",\"unfinished\":%" PRIu64 ",\"untimed\":%" PRIu64, row->left + row->open,
		   row->open + row_total(row, INLINED_CALLS));
	if (row_total(row, CROSSED_CALLS))
		out_printf(&reporter->out, ",\"unseen_switches\":%" PRIu64, row_total(row, CROSSED_CALLS));
}

static void print_unfinished(struct reporter *reporter, const struct row *row)
{
	if (!row->left && !row->open)
		return;
	out_printf(&reporter->out, "%12s  %" PRIu64 " unfinished:", "", row->left + row->open);
	if (row->left)
		out_printf(&reporter->out, " %" PRIu64 " left by an exception or a jump, and timed until then",
			   row->left);
	if (row->open)
		out_printf(&reporter->out, "%s %" PRIu64 " not seen to end, and not in this row", row->left ? ";" : "",
			   row->open);
	out_printf(&reporter->out, "\n");
}

static void print_untimed(struct reporter *reporter, const struct row *row)
{
	print_unfinished(reporter, row);
	if (row_total(row, CROSSED_CALLS))
		out_printf(&reporter->out,
			   "%12s  coroutines switched stacks unseen at least %" PRIu64
			   " times, so the total may be too low\n",
			   "", row_total(row, CROSSED_CALLS));
	if (row_total(row, INLINED_CALLS))
		out_printf(&reporter->out, "%12s  %" PRIu64 " inlined, and so not timed and not in this row\n", "",
			   row_total(row, INLINED_CALLS));
}

static void print_details(struct reporter *reporter, const struct row *row, size_t place)
{
	struct out *out = &reporter->out;

	if (place < HISTOGRAMS_SHOWN && row->calls) {
		out_text(out, "\n");
		table_print_name(reporter, row);
		out_text(out, "\n");
		distribution_draw(out, row->times, reporter->settings->ns_per_tick);
	}
	if (row->breakdown.slowest_count) {
		out_text(out, "\nthe slowest of ");
		table_print_name(reporter, row);
		out_text(out, "\n");
		slowest_print_text(reporter, row->breakdown.slowest, row->breakdown.slowest_count);
	}
}

static void print(struct reporter *reporter, const struct hash_map *totals)
{
	static const char *const names[TIMES] = {"total", "p50", "p99", "max"};
	char heading[(TIMES + 2) * TIME_WIDTH] = "       calls";
	const struct columns columns = {
		.heading = heading,
		.fill = fill,
		.print_text = print_text,
		.print_json = print_json,
		.print_group_text = print_tally_text,
		.print_group_json = print_tally_json,
		.print_below_row = print_untimed,
		.print_below_table = print_details,
	};

	for (size_t i = 0; i < TIMES; i++)
		if (is_shown(reporter, i))
			sprintf(strchr(heading, 0), "%*s", TIME_WIDTH, names[i]);
	table_print(reporter, &columns, totals);
}

const struct view latency_view = {
	.gather = gather,
	.print = print,
	.release = breakdowns_free,
	.is_table = true,
	.lists_skipped = "--format json",
};
