#include "report/views/heap.h"

#include <inttypes.h>

#include "formats/profile_output.h"
#include "report/intervals.h"
#include "report/omissions.h"
#include "report/views/heap_totals.h"

static const struct value_type types[] = {
	[ALLOCATIONS] = {"alloc_objects", "count"},
	[BYTES] = {"alloc_space", "bytes"},
	[LEAKED_ALLOCATIONS] = {"inuse_objects", "count"},
	[LEAKED_BYTES] = {"inuse_space", "bytes"},
	[PEAK_BYTES] = {"peak_space", "bytes"},
};

static const struct weight {
	enum heap_value value;
	const char *title;
} weights[WEIGHTS] = {
	[WEIGHT_LEAKED] = {LEAKED_BYTES, "Bytes that were not freed"},
	[WEIGHT_ALLOCATIONS] = {ALLOCATIONS, "Allocations"},
	[WEIGHT_BYTES] = {BYTES, "Bytes allocated"},
	[WEIGHT_PEAK] = {PEAK_BYTES, "Bytes held at the peak"},
};

struct summary {
	struct vec rows;
	int64_t totals[HEAP_VALUES];
	enum heap_value ranking;
	size_t processes;
	bool shows_growth;
};

static void print_values_json(const struct summary *summary, const int64_t *values, struct out *out)
{
	out_printf(out,
		   ",\"allocations\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"peak_bytes\":%" PRIu64
		   ",\"leaked_allocations\":%" PRIu64 ",\"leaked_bytes\":%" PRIu64,
		   values[ALLOCATIONS], values[BYTES], values[PEAK_BYTES], values[LEAKED_ALLOCATIONS],
		   values[LEAKED_BYTES]);
	if (summary->shows_growth)
		out_printf(out, ",\"grown_bytes\":%" PRId64, values[GROWN_BYTES]);
}

static void print_json(struct reporter *reporter, const struct summary *summary)
{
	size_t count = VEC_COUNT(&summary->rows, struct sample);
	struct out *out = &reporter->out;

	out_text(out, "{\"version\":1");
	interval_time_json(reporter);
	print_values_json(summary, summary->totals, out);
	out_printf(out, ",\"processes\":%zu,\"stacks\":[", summary->processes);
	for (size_t i = 0; i < count && (!reporter->options->top_given || i < reporter->options->top); i++) {
		const struct sample *row = VEC_AT(&summary->rows, const struct sample, i);

		out_text(out, i ? ",{" : "{");
		profile_print_stack_json(&reporter->profile, row->stack, out);
		print_values_json(summary, row->values, out);
		out_text(out, "}");
		out_flush_if_full(out);
	}
	out_text(out, "]");
	omissions_json(reporter);
}

static void print_values_text(const struct reporter *reporter, const struct summary *summary, const int64_t *values,
			      struct out *out)
{
	if (summary->shows_growth)
		out_printf(out, "%+" PRId64 " bytes; ", values[GROWN_BYTES]);
	out_printf(out, "%s %" PRIu64 " byte%s in %" PRIu64 " block%s; peak %" PRIu64 "; ",
		   reporter->is_finishing ? "leaked" : "holding", values[LEAKED_BYTES], plural(values[LEAKED_BYTES]),
		   values[LEAKED_ALLOCATIONS], plural(values[LEAKED_ALLOCATIONS]), values[PEAK_BYTES]);
	out_printf(out, "%" PRIu64 " allocation%s of %" PRIu64 " byte%s\n", values[ALLOCATIONS],
		   plural(values[ALLOCATIONS]), values[BYTES], plural(values[BYTES]));
}

/* A stack with no weight is left out, so a program with no leaks shows none. */
static void print_text(struct reporter *reporter, const struct summary *summary)
{
	struct out *out = &reporter->out;
	size_t weighty = 0;

	out_text(out, reporter->started ? "\n" : "");
	interval_time_text(reporter);
	VEC_EACH(&summary->rows, const struct sample, row) {
		if (row->values[summary->ranking] <= 0 || weighty++ >= reporter->options->top)
			continue;
		print_values_text(reporter, summary, row->values, out);
		profile_print_stack(&reporter->profile, row->stack, out);
		out_text(out, "\n");
		out_flush_if_full(out);
	}
	out_text(out, "in all: ");
	print_values_text(reporter, summary, summary->totals, out);
	if (summary->processes > 1)
		out_printf(out, "the peak is the highest that one of %zu processes had\n", summary->processes);
	if (weighty > reporter->options->top)
		out_printf(out, "%" PRIu64 " of %zu stacks; --top N shows more\n", reporter->options->top, weighty);
	omissions_text(reporter, out);
}

static void print_rows(struct reporter *reporter, struct summary *summary)
{
	bool is_json = reporter->options->format == FORMAT_JSON;

	summary->shows_growth = reporter->options->interval_ns && (is_json || !reporter->is_finishing);
	if (!reporter->is_finishing && summary->ranking == LEAKED_BYTES)
		summary->ranking = GROWN_BYTES;
	summary->rows = profile_rows(&reporter->profile, summary->ranking, is_json ? ROW_FOR_NAMES : ROW_FOR_LINES,
				     &reporter->out);
	VEC_EACH(&summary->rows, const struct sample, row)
		for (size_t i = 0; i < HEAP_VALUES; i++)
			profile_add_to(&summary->totals[i], row->values[i]);
	(is_json ? print_json : print_text)(reporter, summary);
	vec_free(&summary->rows);
}

static void note_no_allocations(struct reporter *reporter)
{
	out_text(&reporter->notes, reporter->options->allocators.size
					   ? "probe: no call of an --alloc function returned a block; `probe trace` on "
					     "it shows whether it is "
					     "called, and what it returns\n"
					   : "probe: no allocation was seen; if the program has an allocator of its "
					     "own, name its functions with "
					     "--alloc and --free\n");
}

static void print(struct reporter *reporter, const struct hash_map *unused)
{
	enum format format = reporter->options->format;
	const struct weight *weight = &weights[reporter->options->weight];
	struct summary summary = {.ranking = weight->value, .processes = heap_add_up(reporter)};
	struct profile_legend legend = {weight->title, types, MAX(LEAKED_BYTES, weight->value) + 1, weight->value};

	(void)unused;
	if (format == FORMAT_TEXT || format == FORMAT_JSON) {
		print_rows(reporter, &summary);
	} else {
		profile_print(&reporter->profile, &legend, format, &reporter->out);
		omissions_text(reporter, &reporter->notes);
	}
	if (reporter->is_finishing && !reporter->profile.samples.size)
		note_no_allocations(reporter);
	reporter->started = true;
}

const struct view heap_view = {
	.take = heap_take,
	.end_lane = heap_end_lane,
	.end_round = heap_end_round,
	.print = print,
	.release = heap_release,
	.is_table = true,
};
