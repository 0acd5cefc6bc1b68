#include "report/views/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/profile_output.h"
#include "report/named_stacks.h"
#include "report/omissions.h"
#include "report/totals.h"

/* Totals are kept under their stack's number in the profile. */
static uint64_t key_of(uint32_t stack, unsigned value)
{
	return (uint64_t)stack * STACK_VALUES + value + 1;
}

static void gather_stack(const struct gathering *gathering, const struct stored_stack *stack)
{
	uint32_t named;

	if (!LOAD(stack->payload[STACK_CALLS]))
		return;
	named = named_stack(gathering->reporter, stack);
	for (unsigned value = 0; value < STACK_VALUES; value++)
		gather_number(gathering, &stack->payload[value], key_of(named, value));
}

static void gather(const struct gathering *gathering, struct lane *lane)
{
	stored_stacks_each(gathering, LOAD(lane->stacks), gather_stack);
}

static size_t weight_of(const struct options *options)
{
	return options->sum ? STACK_SUM : STACK_CALLS;
}

static bool sums_time(const struct options *options)
{
	return options->sum && strcmp(options->sum, "duration") == 0;
}

static bool may_have_wrapped(const int64_t *values)
{
	return (uint64_t)values[STACK_MAGNITUDE] > INT32_MAX;
}

static void print_amounts(const struct options *options, const int64_t *values, struct out *out)
{
	if (sums_time(options))
		out_duration(out, 0, (double)values[STACK_SUM]);
	else if (options->sum)
		out_printf(out, "%" PRId64, values[STACK_SUM]);
	out_printf(out, "%s%" PRIu64 " call%s", options->sum ? " in " : "", values[STACK_CALLS],
		   plural(values[STACK_CALLS]));
}

static void print_text(struct reporter *reporter, const struct vec *rows, const int64_t *whole)
{
	const struct options *options = reporter->options;
	size_t count = VEC_COUNT(rows, struct sample), weight = weight_of(options);
	struct out *out = &reporter->out;

	for (size_t i = 0; i < MIN(count, options->top); i++) {
		const struct sample *row = VEC_AT(rows, const struct sample, i);
		int64_t part = row->values[weight];

		print_amounts(options, row->values, out);
		if (part >= 0 && part <= whole[weight] && whole[weight]) {
			unsigned share = (unsigned)((double)part / (double)whole[weight] * 1000 + 0.5);

			out_printf(out, " (%u.%u%%)", share / 10, share % 10);
		}
		out_text(out, "\n");
		profile_print_stack(&reporter->profile, row->stack, out);
		out_text(out, "\n");
		out_flush_if_full(out);
	}
	print_amounts(options, whole, out);
	out_printf(out, " from %zu stack%s%s\n", count, plural(count),
		   count > options->top ? "; --top N shows more" : "");
}

/* With no --sum, each call weighs 1. */
static void print_values_json(const struct options *options, const int64_t *values, struct out *out)
{
	out_printf(out, ",\"calls\":%" PRIu64 ",\"sum\":%" PRId64, values[STACK_CALLS], values[weight_of(options)]);
	if (values[STACK_NULLS])
		out_printf(out, ",\"nulls\":%" PRIu64, values[STACK_NULLS]);
	if (may_have_wrapped(values))
		out_text(out, ",\"sum_inexact\":true");
}

static void print_json(struct reporter *reporter, const struct vec *rows, const int64_t *whole)
{
	const struct options *options = reporter->options;
	size_t count = MIN(VEC_COUNT(rows, struct sample), options->top_given ? options->top : SIZE_MAX);
	struct out *out = &reporter->out;

	out_text(out, "{\"version\":1,\"stacks\":[");
	for (size_t i = 0; i < count; i++) {
		const struct sample *row = VEC_AT(rows, const struct sample, i);

		out_text(out, i ? ",{" : "{");
		profile_print_stack_json(&reporter->profile, row->stack, out);
		print_values_json(options, row->values, out);
		out_text(out, "}");
		out_flush_if_full(out);
	}
	out_text(out, "]");
	print_values_json(options, whole, out);
	omissions_json(reporter);
}

static void print_rows(struct reporter *reporter, const int64_t *whole)
{
	bool is_json = reporter->options->format == FORMAT_JSON;
	struct vec rows = profile_rows(&reporter->profile, weight_of(reporter->options),
				       is_json ? ROW_FOR_NAMES : ROW_FOR_LINES, &reporter->out);

	(is_json ? print_json : print_text)(reporter, &rows, whole);
	vec_free(&rows);
}

static void keep_heaviest(struct reporter *reporter)
{
	const struct options *options = reporter->options;
	struct vec rows = profile_rows(&reporter->profile, weight_of(options),
				       options->format == FORMAT_PPROF ? ROW_FOR_LINES : ROW_FOR_NAMES, &reporter->out);

	profile_clear_samples(&reporter->profile);
	for (size_t i = 0; i < MIN(VEC_COUNT(&rows, struct sample), options->top); i++) {
		const struct sample *row = VEC_AT(&rows, const struct sample, i);

		memcpy(profile_values(&reporter->profile, row->stack), row->values, sizeof row->values);
	}
	vec_free(&rows);
}

static void print_profile(struct reporter *reporter)
{
	const struct options *options = reporter->options;
	const struct value_type types[] = {
		[STACK_CALLS] = {"calls", "count"},
		[STACK_SUM] = {options->sum, sums_time(options) ? "nanoseconds" : "count"},
	};
	size_t weight = weight_of(options), negative = 0;
	char title[120];

	if (options->top_given)
		keep_heaviest(reporter);
	snprintf(title, sizeof title, "Callers of %.80s%s", VEC_AT(&options->specs, struct spec, 0)->text,
		 options_spec_count(options) > 1 ? " and others" : "");
	profile_print(&reporter->profile, &(struct profile_legend){title, types, weight + 1, weight}, options->format,
		      &reporter->out);
	VEC_EACH(&reporter->profile.samples, const struct sample, sample)
		negative += sample->values[weight] < 0;
	if (negative && options->format != FORMAT_PPROF)
		out_printf(&reporter->notes, "probe: the graph leaves out %zu stack%s whose sum is below zero\n",
			   negative, plural(negative));
}

static void print(struct reporter *reporter, const struct hash_map *totals)
{
	enum format format = reporter->options->format;
	uint64_t whole[STACK_VALUES] = {0};

	profile_clear_samples(&reporter->profile);
	VEC_EACH(&totals->entries, const struct hash_map_entry, entry) {
		size_t value = (entry->key - 1) % STACK_VALUES;

		if (!entry->key)
			continue;
		profile_values(&reporter->profile, (entry->key - 1) / STACK_VALUES)[value] = (int64_t)entry->value;
		whole[value] += entry->value;
	}
	if (format == FORMAT_TEXT || format == FORMAT_JSON)
		print_rows(reporter, (const int64_t *)whole);
	else
		print_profile(reporter);
	if (may_have_wrapped((const int64_t *)whole))
		out_text(&reporter->notes,
			 "probe: the values of --sum are too large for 64 bits, so sums may be wrong\n");
	if (whole[STACK_NULLS])
		out_printf(&reporter->notes, "probe: --sum had no value in %" PRIu64 " call%s\n", whole[STACK_NULLS],
			   plural(whole[STACK_NULLS]));
}

const struct view stacks_view = {.gather = gather, .print = print, .lists_skipped = "--format json"};
