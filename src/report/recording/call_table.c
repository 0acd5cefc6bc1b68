#include "report/recording/call_table.h"

#include <inttypes.h>

#include "formats/aliases.h"
#include "formats/doubts.h"
#include "formats/unprobed.h"
#include "report/recording/call_rows.h"
#include "report/recording/open_calls.h"

/* The state is a vector of these, by function. */
struct totals {
	uint32_t function;
	uint64_t calls, unfinished, total, self;
};

static void add_call(void *context, struct recorded_thread *thread, const struct recorded_call *call, uint64_t ticks)
{
	struct reading *reading = context;
	struct vec *rows = reading->state;
	size_t needed = (call->function + 1) * sizeof(struct totals);
	struct totals *totals;

	(void)thread;
	if (needed > rows->size && !vec_grow(rows, needed - rows->size)) {
		reading->out.error = ENOMEM;
		return;
	}
	totals = VEC_AT(rows, struct totals, call->function);
	totals->function = call->function;
	totals->calls++;
	totals->unfinished += call->is_unfinished;
	totals->self += ticks - call->children;
	totals->total += call->is_recursive ? 0 : ticks;
}

static int by_falling_total(const void *a, const void *b)
{
	return COMPARE(((const struct totals *)b)->total, ((const struct totals *)a)->total);
}

static void print_json_row(struct reading *reading, const struct totals *totals, bool is_first)
{
	const struct recorded_function *function = recording_function(&reading->recording, totals->function);

	out_text(&reading->out, is_first ? "{" : ",{");
	out_json_names(&reading->out, function->module, function->name);
	aliases_json(&reading->out, function->aliases);
	out_printf(&reading->out,
		   ",\"address\":\"0x%" PRIx64 "\",\"calls\":%" PRIu64 ",\"total_ns\":%" PRIu64 ",\"self_ns\":%" PRIu64
		   ",\"unfinished\":%" PRIu64 "}",
		   function->address, totals->calls, reading_ns(reading, totals->total),
		   reading_ns(reading, totals->self), totals->unfinished);
	out_flush_if_full(&reading->out);
}

static void print_text_row(struct reading *reading, const struct totals *totals)
{
	const struct recorded_function *function = recording_function(&reading->recording, totals->function);

	begin_row(&reading->out, reading_ns(reading, totals->total), reading_ns(reading, totals->self), totals->calls);
	out_function(&reading->out, function->module, function->name);
	if (has_namesake(reading, function, true))
		out_printf(&reading->out, " [0x%" PRIx64 "]", function->address);
	aliases_after_name(&reading->out, function->aliases, function->name);
	end_row(&reading->out, totals->unfinished);
}

static void end_json(struct reading *reading, uint64_t more)
{
	const struct recording *recording = &reading->recording;
	struct out *out = &reading->out;

	out_text(out, "]");
	if (more)
		out_printf(out, ",\"more_functions\":%" PRIu64, more);
	print_open_calls(reading);
	if (recording->is_newest_only)
		out_printf(out, ",\"earlier_calls\":%" PRIu64, recording->forgotten_calls);
	doubts_json(&recording->doubts, out);
	unprobed_json(&recording->unprobed, out);
	if (recording->replay.builder.unseen_switches)
		out_printf(out, ",\"unseen_switches\":%" PRIu64, recording->replay.builder.unseen_switches);
	out_printf(out, ",\"missed\":%" PRIu64 ",\"dropped\":%" PRIu64 ",\"complete\":%s}\n", recording->missed,
		   recording->dropped, recording->complete ? "true" : "false");
}

static void print_table(struct reading *reading)
{
	uint64_t most = reading->options->top_given ? reading->options->top : UINT64_MAX, shown = 0, more = 0;
	bool json = reading->options->format == FORMAT_JSON;
	struct vec *rows = reading->state;

	count_names(reading, true);
	if (!vec_sort(rows, sizeof(struct totals), by_falling_total))
		reading->out.error = ENOMEM;
	out_text(&reading->out, json ? "{\"version\":1,\"functions\":[" : ROW_HEADING);
	VEC_EACH(rows, const struct totals, totals) {
		if (!totals->calls)
			continue;
		if (shown == most)
			more++;
		else if (json)
			print_json_row(reading, totals, !shown);
		else
			print_text_row(reading, totals);
		shown += !more;
	}
	vec_free(rows);
	if (json) {
		end_json(reading, more);
		return;
	}
	if (more)
		out_printf(&reading->notes, "probe: --top leaves out %" PRIu64 " of the functions\n", more);
	print_open_calls(reading);
}

const struct reading_format call_table_format = {
	.visitors = {.left = add_call,
		     .thread_ends = note_open_calls,
		     .needs_nesting = true,
		     .needs_recursion = true,
		     .needs_values = true},
	.state_size = sizeof(struct vec),
	.finish = print_table,
};
