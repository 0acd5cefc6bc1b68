/* The table of functions for count, latency, inject and list, in text and JSON. */
#include <errno.h>
#include <inttypes.h>

#include "report/reporter.h"

#define HISTOGRAMS_SHOWN 5
#define BAR_WIDTH 40
#define OCTAVES 64

struct row {
	uint32_t function;
	uint64_t calls, rank;
	double total, p50, p99, max; /* in ns */
};

static void merge_histograms(const struct session *session, uint32_t function, struct histogram *sum)
{
	memset(sum, 0, sizeof *sum);
	for (size_t lane = 0; lane < session_lane_count(session); lane++) {
		const uint32_t *offsets = (const uint32_t *)session_lane_body(session, lane);
		const struct histogram *part = session_data(session, LOAD(offsets[function]), sizeof *part);
		uint64_t max = part ? LOAD(part->max) : 0;

		if (!part)
			continue;
		sum->total += part->total;
		sum->max = MAX(sum->max, max);
		for (size_t i = 0; i <= histogram_bucket(max); i++)
			sum->buckets[i] += part->buckets[i];
	}
}

static double bucket_middle(size_t bucket)
{
	unsigned shift = bucket >> HISTOGRAM_STEP_BITS ? (bucket >> HISTOGRAM_STEP_BITS) - 1 : 0;

	return (double)((bucket - ((size_t)shift << HISTOGRAM_STEP_BITS)) << shift) +
	       (double)((UINT64_C(1) << shift) - 1) / 2;
}

static double percentile(const struct histogram *histogram, uint64_t calls, unsigned percent)
{
	uint64_t wanted = calls - calls * (100 - percent) / 100, seen = 0;
	size_t bucket = 0;

	while (bucket < HISTOGRAM_BUCKETS - 1 && (seen += histogram->buckets[bucket]) < wanted)
		bucket++;
	return wanted == calls ? (double)histogram->max : MIN(bucket_middle(bucket), (double)histogram->max);
}

static bool has_histogram(const struct session *session, uint32_t function)
{
	for (size_t lane = 0; lane < session_lane_count(session); lane++)
		if (((const uint32_t *)session_lane_body(session, lane))[function])
			return true;
	return false;
}

static void fill_row(const struct reporter *reporter, struct row *row, struct histogram *histogram)
{
	const struct session *session = reporter->session;
	enum mode mode = reporter->options->mode;

	for (size_t lane = 0; mode == COUNT && lane < session_lane_count(session); lane++)
		row->calls += ((const uint64_t *)session_lane_body(session, lane))[row->function];
	if (mode == INJECT)
		row->calls = session->shared->functions[row->function].calls;
	row->rank = row->calls;
	if (mode != LATENCY || !has_histogram(session, row->function))
		return;
	merge_histograms(session, row->function, histogram);
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		row->calls += histogram->buckets[i];
	row->rank = histogram->total;
	row->total = (double)histogram->total * session->ns_per_tick;
	row->p50 = percentile(histogram, row->calls, 50) * session->ns_per_tick;
	row->p99 = percentile(histogram, row->calls, 99) * session->ns_per_tick;
	row->max = (double)histogram->max * session->ns_per_tick;
}

static int by_rank(const void *a, const void *b)
{
	return COMPARE(((const struct row *)b)->rank, ((const struct row *)a)->rank);
}

static const char *method_name(const struct shared_function *function)
{
	return function->method == PROBE_METHOD_TRAP ? "trap" : "branch";
}

static void print_json_row(struct reporter *reporter, const struct row *row, const char *module, const char *name)
{
	const struct shared_function *function = &reporter->session->shared->functions[row->function];
	enum mode mode = reporter->options->mode;
	struct out *out = &reporter->out;

	out_printf(out, "{");
	out_json_names(out, module, name);
	out_printf(out, ",\"address\":\"0x%" PRIx64 "\"", function->address);
	if (mode == LIST)
		out_printf(out, ",\"method\":\"%s\"", method_name(function));
	else
		out_printf(out, ",\"calls\":%" PRIu64, row->calls);
	if (mode == INJECT)
		out_printf(out, ",\"injected\":%" PRIu64, function->injected);
	if (mode == LATENCY)
		out_printf(out, ",\"total_ns\":%.0f,\"p50_ns\":%.0f,\"p99_ns\":%.0f,\"max_ns\":%.0f", row->total,
			   row->p50, row->p99, row->max);
	out_printf(out, "}");
}

static void print_text_row(struct reporter *reporter, const struct row *row, const char *module, const char *name)
{
	const struct shared_function *function = &reporter->session->shared->functions[row->function];
	const double times[] = {row->total, row->p50, row->p99, row->max};
	enum mode mode = reporter->options->mode;
	struct out *out = &reporter->out;

	if (mode == LIST)
		out_printf(out, "%#12" PRIx64 "  %-6s", function->address, method_name(function));
	else
		out_printf(out, "%12" PRIu64, row->calls);
	if (mode == INJECT)
		out_printf(out, "%12" PRIu64, function->injected);
	for (size_t i = 0; mode == LATENCY && i < COUNT_OF(times); i++)
		out_duration(out, 10, times[i]);
	out_printf(out, "  ");
	out_function(out, module, name);
	out_printf(out, "\n");
}

/* One bar for each power of two of nanoseconds. */
static void print_bars(struct out *out, const struct histogram *histogram, double ns_per_tick)
{
	uint64_t octaves[OCTAVES] = {0}, tallest = 1;
	size_t first = OCTAVES, last = 0;

	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		size_t octave = 63 - __builtin_clzll((uint64_t)(bucket_middle(i) * ns_per_tick) | 1);

		if (!histogram->buckets[i])
			continue;
		octaves[octave] += histogram->buckets[i];
		tallest = MAX(tallest, octaves[octave]);
		first = MIN(first, octave);
		last = MAX(last, octave);
	}
	for (size_t octave = first; octave <= last; octave++) {
		double from = (double)(UINT64_C(1) << octave);

		out_duration(out, 12, octave ? from : 0);
		out_printf(out, " ..");
		out_duration(out, 8, 2 * from);
		out_printf(out, "%12" PRIu64 " |%.*s\n", octaves[octave],
			   (int)((double)octaves[octave] / (double)tallest * (BAR_WIDTH - 1)) + (octaves[octave] > 0),
			   "########################################");
	}
}

static void print_rows(struct reporter *reporter, const struct vec *rows, struct histogram *histogram)
{
	const struct session *session = reporter->session;
	char module[STRING_SIZE], name[STRING_SIZE];

	VEC_EACH(rows, const struct row, row) {
		size_t position = row - (const struct row *)rows->data;

		if (histogram && (position == HISTOGRAMS_SHOWN || !row->calls))
			break;
		session_string(session, session->shared->functions[row->function].module, module);
		session_string(session, session->shared->functions[row->function].name, name);
		if (histogram) {
			out_printf(&reporter->out, "\n");
			out_function(&reporter->out, module, name);
			out_printf(&reporter->out, "\n");
			merge_histograms(session, row->function, histogram);
			print_bars(&reporter->out, histogram, session->ns_per_tick);
		} else if (reporter->options->format == FORMAT_JSON) {
			out_bytes(&reporter->out, ",", position > 0);
			print_json_row(reporter, row, module, name);
		} else {
			print_text_row(reporter, row, module, name);
		}
		out_flush_if_full(&reporter->out);
	}
}

void table_print(struct reporter *reporter)
{
	static const char *const headings[MODES] = {
		[COUNT] = "       calls",
		[LATENCY] = "       calls     total       p50       p99       max",
		[INJECT] = "       calls    injected",
		[LIST] = "     address  method",
	};
	enum mode mode = reporter->options->mode;
	struct vec rows = {0}, scratch = {0};
	struct histogram *histogram = VEC_PUSH(&scratch, struct histogram);
	bool enough = histogram;

	for (uint32_t i = 0; enough && i < session_function_count(reporter->session); i++) {
		const struct shared_function *function = &reporter->session->shared->functions[i];
		struct row row = {.function = i};

		fill_row(reporter, &row, histogram);
		if (LOAD(function->ready) && (row.calls || (function->method && (function->exact || mode == LIST))))
			enough = vec_append(&rows, &row, sizeof row);
	}
	if (!enough || !vec_sort(&rows, sizeof(struct row), by_rank))
		reporter->out.error = ENOMEM;
	if (reporter->options->format == FORMAT_JSON)
		out_printf(&reporter->out, "{\"version\":1,\"functions\":[");
	else
		out_printf(&reporter->out, "%s  function\n", headings[mode]);
	print_rows(reporter, &rows, NULL);
	if (reporter->options->format == FORMAT_JSON)
		out_printf(&reporter->out, "]");
	else if (mode == LATENCY && histogram)
		print_rows(reporter, &rows, histogram);
	vec_free(&rows);
	vec_free(&scratch);
}
