#include "report/reporter.h"

static bool take_ring(struct reporter *reporter, size_t index)
{
	struct lane *lane = &reporter->session->shared->lanes[index];
	const char *ring = session_lane_body(reporter->session, index);
	uint64_t head = LOAD(lane->head), tail = LOAD(lane->tail), size = head - tail, start = tail % RING_BYTES;
	size_t first = MIN(size, RING_BYTES - start);
	bool taken;

	reporter->taken.size = 0;
	if (!size)
		return false;
	taken = size <= RING_BYTES && vec_append(&reporter->taken, ring + start, first) &&
		vec_append(&reporter->taken, ring, size - first);
	reporter->lost += !taken;
	STORE(lane->tail, head);
	return taken;
}

void reporter_drain(struct reporter *reporter)
{
	enum mode mode = reporter->options->mode;

	for (size_t lane = 0; (mode == TRACE || mode == RECORD) && lane < session_lane_count(reporter->session);
	     lane++) {
		if (take_ring(reporter, lane))
			(mode == TRACE ? trace_take : recorder_take)(reporter, lane);
		session_pulse(reporter->session);
	}
	if (mode == TRACE)
		trace_print(reporter, false);
}

void reporter_snapshot(struct reporter *reporter)
{
	if (reporter->started && reporter->options->format == FORMAT_TEXT)
		out_printf(&reporter->out, "\n");
	reporter->started = true;
	table_print(reporter);
	if (reporter->options->format == FORMAT_JSON)
		omissions_json(reporter);
	else
		omissions_text(reporter, &reporter->out);
	out_flush(&reporter->out);
}

bool reporter_matched(const struct reporter *reporter)
{
	for (size_t i = 0; i < options_spec_count(reporter->options); i++)
		if (reporter->session->shared->targets[i].matched)
			return true;
	return reporter->options->mode == LOAD;
}

bool reporter_finish(struct reporter *reporter)
{
	enum mode mode = reporter->options->mode;
	bool matched = reporter_matched(reporter),
	     is_table = mode == COUNT || mode == LATENCY || mode == INJECT || mode == LIST;

	reporter_drain(reporter);
	/* With no match the command leaves its file alone, but the shim has emptied its own already. */
	if (mode == TRACE)
		trace_print(reporter, true);
	else if (mode == RECORD && (matched || reporter->out.in_program))
		recorder_finish(reporter);
	else if (mode == STACKS && matched)
		stacks_print(reporter);
	else if (is_table && matched)
		reporter_snapshot(reporter);
	out_flush(&reporter->out);
	if (!is_table || !matched)
		omissions_text(reporter, reporter->notes);
	if (reporter->out.error)
		out_printf(reporter->notes, "probe: cannot write %.300s: %s\n",
			   reporter->options->output ? reporter->options->output : "the report",
			   strerrordesc_np(reporter->out.error));
	out_flush(reporter->notes);
	return matched;
}

void reporter_reset(struct reporter *reporter)
{
	for (size_t lane = 0; lane < LANES_MAX; lane++)
		reporter->open[lane].size = 0;
	reporter->lines.size = reporter->line_text.size = reporter->written.size = reporter->out.text.size = 0;
	reporter->started = false;
	reporter->lost = 0;
	reporter->out.error = 0;
}
