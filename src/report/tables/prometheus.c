#include "report/tables/prometheus.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/unprobed.h"
#include "report/omissions.h"
#include "report/values.h"

#define LABEL_NAME_SIZE 64

/* The same in every report, so that reports and machines can be added up. */
static const double bucket_seconds[] = {
	1e-7, 2.5e-7, 5e-7,  1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3,
	5e-3, 0.01,   0.025, 0.05, 0.1,	   0.25, 0.5,  1,      2.5,  5,	   10,	   30,	 60,
};

/* Rows whose labels read the same, such as two static functions of one name, are one series. */
struct series {
	size_t labels_at, labels_size;
	struct tally tally;
	uint64_t unfinished, ungrouped;
};

struct series_list {
	struct vec series;
	struct hash_map numbers; /* by a hash of the labels, from 1 */
};

struct metrics {
	struct reporter *reporter;
	struct out labels, value;
	char key_names[KEYS_MAX][LABEL_NAME_SIZE];
	struct series_list functions, groups;
};

static bool is_taken(const struct metrics *metrics, size_t key)
{
	static const char *const reserved[] = {"module", "function", "le", "quantile", "from", "to"};

	for (size_t i = 0; i < COUNT_OF(reserved) + key; i++)
		if (strcmp(metrics->key_names[key],
			   i < COUNT_OF(reserved) ? reserved[i] : metrics->key_names[i - COUNT_OF(reserved)]) == 0)
			return true;
	return false;
}

/* req->pathName becomes req_path_name. */
static void name_label(struct metrics *metrics, size_t key, const char *expression)
{
	char *name = metrics->key_names[key];
	bool starts_word = false;
	size_t size = 0;

	for (const unsigned char *at = (const unsigned char *)expression; *at && size < LABEL_NAME_SIZE - 8; at++) {
		if (!isalnum(*at)) {
			starts_word = true;
			continue;
		}
		if (!size && isdigit(*at))
			size = sprintf(name, "key_");
		else if (size && (starts_word || (isupper(*at) && islower(at[-1]))))
			name[size++] = '_';
		name[size++] = (char)tolower(*at);
		starts_word = false;
	}
	size += sprintf(name + size, "%s", size ? "" : "key");
	for (unsigned char copy = 2; is_taken(metrics, key); copy++)
		sprintf(name + size, "_%u", copy);
}

/* Takes the text in `value`, which is escaped as in C. A label knows only three of those escapes, and shows the others.
 */
static void add_label(struct metrics *metrics, const char *name, size_t first, size_t closing_quote)
{
	const char *text = metrics->value.text.data;
	size_t size = metrics->value.text.size;
	struct out *out = &metrics->labels;

	out_printf(out, "%s=\"", name);
	for (size_t at = first; at < size; at++) {
		if (at == closing_quote)
			continue;
		if (text[at] == '\\' && at + 1 < size && strchr("\\\"n", text[at + 1]))
			out_bytes(out, text + at++, 1);
		else if (text[at] == '\\' || text[at] == '"')
			out_text(out, "\\");
		out_bytes(out, text + at, 1);
	}
	out_text(out, "\",");
	metrics->value.text.size = 0;
}

static void add_function_labels(struct metrics *metrics, uint32_t index)
{
	const struct listed_function *function = &metrics->reporter->catalog->functions[index];

	out_name(&metrics->value, AS_QUOTED, function->module);
	add_label(metrics, "module", 0, SIZE_MAX);
	out_name(&metrics->value, AS_QUOTED, function->name);
	add_label(metrics, "function", 0, SIZE_MAX);
}

static void add_key_labels(struct metrics *metrics, const struct group *group)
{
	const struct compiled *compiled = catalog_question(metrics->reporter->catalog, group->question);
	const struct put_value *values[KEYS_MAX];
	const struct vec *text = &metrics->value.text;

	group_values(group, values);
	for (size_t i = 0; i < compiled->question->key_count; i++) {
		bool is_string;

		if (!*metrics->key_names[i])
			name_label(metrics, i, compiled->columns[i].name);
		if (values[i])
			print_column(&metrics->value, &compiled->columns[i], values + i, false);
		else
			out_text(&metrics->value, "<null>");
		is_string = text->size && *(char *)text->data == '"';
		add_label(metrics, metrics->key_names[i], is_string,
			  is_string ? (size_t)((char *)memrchr(text->data, '"', text->size) - (char *)text->data)
				    : SIZE_MAX);
	}
}

/* Finds or adds the series of a function, or of one of its groups. Returns NULL if memory is out. */
static struct series *series_of(struct metrics *metrics, uint32_t function, const struct group *group)
{
	struct series_list *list = group ? &metrics->groups : &metrics->functions;
	struct vec *text = &metrics->labels.text;
	struct series series = {text->size};
	uint64_t *number;

	add_function_labels(metrics, function);
	if (group)
		add_key_labels(metrics, group);
	if (metrics->labels.error || metrics->value.error)
		return NULL;
	series.labels_size = text->size - series.labels_at - 1;
	number = hash_map_put(&list->numbers,
			      hash_bytes(HASH_SEED, (char *)text->data + series.labels_at, series.labels_size) | 1);
	if (!number || (!*number && !vec_append(&list->series, &series, sizeof series)))
		return NULL;
	if (!*number)
		*number = VEC_COUNT(&list->series, struct series);
	return VEC_AT(&list->series, struct series, *number - 1);
}

static bool add_row(struct metrics *metrics, const struct row *row)
{
	const struct breakdown *breakdown = &row->breakdown;
	struct series *series = series_of(metrics, row->function, NULL);
	struct tally whole = breakdown->whole;

	whole.calls = row->calls;
	whole.spread = row->times ?: whole.spread;
	if (!series || !tally_merge(&series->tally, &whole))
		return false;
	series->unfinished += row->left + row->open;
	series->ungrouped += breakdown->ungrouped ? breakdown->ungrouped->calls : 0;
	for (size_t i = 0; i < breakdown->group_count; i++) {
		series = series_of(metrics, row->function, breakdown->groups[i]);
		if (!series || !tally_merge(&series->tally, &breakdown->groups[i]->tally))
			return false;
	}
	return true;
}

static void print_head(struct out *out, const char *name, const char *type, const char *help)
{
	out_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Leaves the list of labels open. */
static struct out *start_sample(const struct metrics *metrics, const char *name, const struct series *series)
{
	struct out *out = &metrics->reporter->out;

	out_flush_if_full(out);
	out_printf(out, "%s{", name);
	out_bytes(out, (char *)metrics->labels.text.data + series->labels_at, series->labels_size);
	return out;
}

static void print_count(const struct metrics *metrics, const char *name, const struct series *series, uint64_t count)
{
	out_printf(start_sample(metrics, name, series), "} %" PRIu64 "\n", count);
}

static void print_latency(const struct metrics *metrics, const struct series *series)
{
	const struct distribution *times = series->tally.spread;
	double tick = metrics->reporter->settings->ns_per_tick / 1e9;
	uint64_t calls = 0;
	size_t next = 0;

	for (const double *limit = bucket_seconds; limit < bucket_seconds + COUNT_OF(bucket_seconds); limit++) {
		while (times && next < times->count &&
		       (double)bucket_value((int)times->buckets[next].index, false) * tick <= *limit)
			calls += times->buckets[next++].calls;
		out_printf(start_sample(metrics, "probe_latency_seconds_bucket", series), ",le=\"%g\"} %" PRIu64 "\n",
			   *limit, calls);
	}
	calls = distribution_calls(times);
	out_printf(start_sample(metrics, "probe_latency_seconds_bucket", series), ",le=\"+Inf\"} %" PRIu64 "\n", calls);
	out_printf(start_sample(metrics, "probe_latency_seconds_sum", series), "} %.9f\n",
		   times ? (double)times->total * tick : 0);
	print_count(metrics, "probe_latency_seconds_count", series, calls);
}

static void print_sum(const struct metrics *metrics, const struct series *series)
{
	struct out *out = start_sample(metrics, "probe_sum_total", series);
	double real = series->tally.float_sum + (double)series->tally.sum;

	out_text(out, "} ");
	if (series->tally.float_sum == 0)
		out_wide_integer(out, 0, series->tally.sum, false);
	else if (isnan(real))
		out_text(out, "NaN");
	else
		out_printf(out, "%.17g", real);
	out_text(out, "\n");
}

static void print_hist(const struct metrics *metrics, const struct series *series)
{
	struct band bands[BANDS_MAX];
	size_t count = distribution_bands(series->tally.spread, 1, bands);

	for (const struct band *band = bands; band < bands + count; band++) {
		struct out *out = start_sample(metrics, "probe_hist_calls_total", series);

		out_text(out, ",from=\"");
		out_wide_integer(out, 0, band->from, false);
		out_text(out, "\",to=\"");
		out_wide_integer(out, 0, band->to, false);
		out_printf(out, "\"} %" PRIu64 "\n", band->calls);
	}
}

static void print_each(const struct metrics *metrics, const struct vec *list,
		       void (*print)(const struct metrics *, const struct series *))
{
	VEC_EACH(list, const struct series, series)
		print(metrics, series);
}

static void print_answers(const struct metrics *metrics)
{
	const struct options *options = metrics->reporter->options;
	const struct vec *list = options->by.size ? &metrics->groups.series : &metrics->functions.series;
	struct out *out = &metrics->reporter->out;

	print_head(out, "probe_calls_total", "counter", "Calls of the function.");
	VEC_EACH(list, const struct series, series)
		print_count(metrics, "probe_calls_total", series, series->tally.calls);
	if (options->subcommand->reads_clock) {
		print_head(out, "probe_latency_seconds", "histogram", "How long the calls took.");
		print_each(metrics, list, print_latency);
	}
	if (options->sum) {
		print_head(out, "probe_sum_total", "untyped", "The total of --sum, which falls with negative values.");
		print_each(metrics, list, print_sum);
	}
	if (options->hist) {
		print_head(out, "probe_hist_calls_total", "counter",
			   "Calls whose --hist is at least from and below to.");
		print_each(metrics, list, print_hist);
	}
}

static void print_function_omissions(const struct metrics *metrics)
{
	const struct options *options = metrics->reporter->options;
	struct out *out = &metrics->reporter->out;

	if (options->subcommand->reads_clock || options_group_calls(options)) {
		print_head(out, "probe_unfinished_calls", "gauge", "Calls that threw, were left, or are still open.");
		VEC_EACH(&metrics->functions.series, const struct series, series)
			print_count(metrics, "probe_unfinished_calls", series, series->unfinished);
	}
	if (options->by.size) {
		print_head(out, "probe_ungrouped_calls_total", "counter", "Calls that came past the limit on keys.");
		VEC_EACH(&metrics->functions.series, const struct series, series)
			print_count(metrics, "probe_ungrouped_calls_total", series, series->ungrouped);
	}
	if (options->sum) {
		print_head(out, "probe_sum_nulls_total", "counter", "Calls that had no value to add.");
		VEC_EACH(&metrics->functions.series, const struct series, series)
			print_count(metrics, "probe_sum_nulls_total", series, series->tally.nulls);
	}
}

static void print_single(struct out *out, const char *name, const char *type, const char *help, uint64_t value)
{
	print_head(out, name, type, help);
	out_printf(out, "%s %" PRIu64 "\n", name, value);
}

static void free_list(struct series_list *list)
{
	VEC_EACH(&list->series, struct series, series)
		free(series->tally.spread);
	vec_free(&list->series);
	hash_map_free(&list->numbers);
}

void prometheus_print(struct reporter *reporter, const struct vec *rows)
{
	struct metrics metrics = {reporter};
	struct out *out = &reporter->out;

	VEC_EACH(rows, const struct row, row)
		if (!out->error && !add_row(&metrics, row))
			out->error = ENOMEM;
	print_answers(&metrics);
	print_function_omissions(&metrics);
	print_single(out, "probe_missed_hits_total", "counter", "Hits that were not seen.", reporter->missed);
	print_single(out, "probe_dropped_events_total", "counter", "Events that had no room.", reporter->dropped);
	print_single(out, "probe_unprobed_processes", "gauge", "Processes that are missing, wholly or in part.",
		     unprobed_count(&reporter->unprobed));
	print_single(out, "probe_skipped_functions", "gauge", "Functions and targets that are not probed.",
		     omissions_skipped(reporter));
	if (reporter->is_finishing)
		omissions_text(reporter, &reporter->notes);
	free_list(&metrics.functions);
	free_list(&metrics.groups);
	vec_free(&metrics.labels.text);
	vec_free(&metrics.value.text);
}
