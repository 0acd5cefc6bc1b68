#include "report/tables/breakdown_output.h"

#include <inttypes.h>

#include "report/intervals.h"
#include "report/values.h"
#include "session/groups.h"

#define SUM_WIDTH ((int)sizeof SUM_HEADING - 1)

static void print_sum(struct out *out, const struct tally *tally, bool json)
{
	double real = tally->float_sum + (double)tally->sum;
	struct put_value value = {0};
	struct out text = {0};

	if (tally->float_sum == 0) {
		out_bytes(out, " ", !json);
		out_wide_integer(out, json ? 0 : SUM_WIDTH - 1, tally->sum, json);
		return;
	}
	memcpy(&value.bits, &real, sizeof real);
	print_column(json ? out : &text, &(struct column){.type = type_named("f64")},
		     &(const struct put_value *){&value}, json);
	if (text.text.size)
		out_printf(out, " %*.*s", SUM_WIDTH - 1, (int)text.text.size, (const char *)text.text.data);
	vec_free(&text.text);
}

void sum_text(struct reporter *reporter, const struct tally *tally)
{
	if (reporter->options->sum)
		print_sum(&reporter->out, tally, false);
}

static void print_key(struct reporter *reporter, const struct group *group, bool json)
{
	const struct compiled *compiled = catalog_question(reporter->catalog, group->question);
	const struct put_value *values[KEYS_MAX];
	struct out *out = &reporter->out;

	group_values(group, values);
	for (size_t i = 0; i < compiled->question->key_count; i++) {
		if (i)
			out_text(out, json ? "," : ", ");
		out_bytes(out, "\"", json);
		out_name(out, json ? AS_JSON : AS_TEXT, compiled->columns[i].name);
		out_text(out, json ? "\":" : "=");
		print_column(out, &compiled->columns[i], values + i, json);
	}
}

void group_key_text(struct reporter *reporter, const struct group *group)
{
	print_key(reporter, group, false);
}

void groups_text(struct reporter *reporter, const struct breakdown *breakdown, tally_printer *print_cells)
{
	size_t shown = MIN(breakdown->group_count, reporter->options->top);
	struct out *out = &reporter->out;
	uint64_t other_calls = 0;

	for (size_t i = 0; i < shown; i++) {
		print_cells(reporter, &breakdown->groups[i]->tally);
		sum_text(reporter, &breakdown->groups[i]->tally);
		interval_rate_text(reporter, group_hash(breakdown->groups[i]), breakdown->groups[i]->tally.calls);
		out_text(out, "    ");
		group_key_text(reporter, breakdown->groups[i]);
		out_text(out, "\n");
		out_flush_if_full(out);
	}
	for (size_t i = shown; i < breakdown->group_count; i++)
		other_calls += breakdown->groups[i]->tally.calls;
	if (shown < breakdown->group_count)
		out_printf(out, "%12" PRIu64 "    in %zu more group%s; --top N shows more\n", other_calls,
			   breakdown->group_count - shown, breakdown->group_count - shown == 1 ? "" : "s");
	if (breakdown->ungrouped)
		out_printf(out,
			   "%12" PRIu64 "    ungrouped: a program's groups hold at most %d keys, or %" PRIu64 " MB\n",
			   breakdown->ungrouped->calls, GROUP_KEYS_MAX, GROUP_BYTES_MAX >> 20);
	if (breakdown->whole.nulls)
		out_printf(out, "%12s  %" PRIu64 " had no value to add, and are not in the sum\n", "",
			   breakdown->whole.nulls);
}

static uint64_t hist_nulls(const struct tally *tally)
{
	uint64_t measured = distribution_calls(tally->spread);

	return tally->calls - MIN(measured, tally->calls);
}

static void print_landmarks(struct out *out, const struct distribution *spread, bool json)
{
	static const char *const names[] = {"min", "p50", "p99", "max"};
	const wide_integer values[] = {spread ? spread->min : 0, distribution_percentile(spread, 50, true),
				       distribution_percentile(spread, 99, true), spread ? spread->max : 0};

	for (size_t i = 0; i < COUNT_OF(names); i++) {
		out_printf(out, json ? "%s\"%s\":" : "%s %s ", i ? "," : "", names[i]);
		if (spread)
			out_wide_integer(out, 0, values[i], json);
		else
			out_text(out, json ? "null" : "?");
	}
}

void hist_text(struct reporter *reporter, const struct tally *tally)
{
	struct out *out = &reporter->out;

	out_text(out, ": ");
	out_name(out, AS_TEXT, reporter->options->hist);
	out_text(out, " has");
	print_landmarks(out, tally->spread, false);
	out_text(out, "\n");
	distribution_draw(out, tally->spread, 0);
	if (hist_nulls(tally))
		out_printf(out, "%26s%12" PRIu64 "\n", "no value", hist_nulls(tally));
}

static void hist_json(struct out *out, const struct tally *tally)
{
	struct band bands[BANDS_MAX];
	size_t count = distribution_bands(tally->spread, 1, bands);

	out_text(out, ",\"hist\":{");
	print_landmarks(out, tally->spread, true);
	out_text(out, ",\"buckets\":[");
	for (size_t i = 0; i < count; i++) {
		out_text(out, i ? ",{\"from\":" : "{\"from\":");
		out_wide_integer(out, 0, bands[i].from, true);
		out_text(out, ",\"to\":");
		out_wide_integer(out, 0, bands[i].to, true);
		out_printf(out, ",\"calls\":%" PRIu64 "}", bands[i].calls);
	}
	out_text(out, "]");
	if (hist_nulls(tally))
		out_printf(out, ",\"nulls\":%" PRIu64, hist_nulls(tally));
	out_text(out, "}");
}

static void measures_json(struct reporter *reporter, const struct tally *tally)
{
	struct out *out = &reporter->out;

	if (reporter->options->sum) {
		out_text(out, ",\"sum\":");
		print_sum(out, tally, true);
	}
	if (tally->nulls)
		out_printf(out, ",\"sum_nulls\":%" PRIu64, tally->nulls);
	if (reporter->options->hist)
		hist_json(out, tally);
}

void breakdown_json(struct reporter *reporter, const struct breakdown *breakdown, tally_printer *print_members)
{
	struct out *out = &reporter->out;

	measures_json(reporter, &breakdown->whole);
	if (reporter->options->slowest)
		slowest_print_json(reporter, breakdown->slowest, breakdown->slowest_count);
	if (!reporter->options->by.size)
		return;
	out_text(out, ",\"groups\":[");
	for (size_t i = 0; i < breakdown->group_count; i++) {
		out_text(out, i ? ",{\"key\":{" : "{\"key\":{");
		print_key(reporter, breakdown->groups[i], true);
		out_text(out, "}");
		print_members(reporter, &breakdown->groups[i]->tally);
		interval_rate_json(reporter, group_hash(breakdown->groups[i]), breakdown->groups[i]->tally.calls);
		measures_json(reporter, &breakdown->groups[i]->tally);
		out_text(out, "}");
		out_flush_if_full(out);
	}
	out_printf(out, "],\"ungrouped\":%" PRIu64, breakdown->ungrouped ? breakdown->ungrouped->calls : 0);
}
