#include "report/views/reporter.h"

#include <errno.h>

#include "report/intervals.h"
#include "report/omissions.h"
#include "report/views/views.h"
#include "session/clock.h"

void reporter_start(struct reporter *reporter, const struct catalog *catalog, const struct settings *settings)
{
	*reporter = (struct reporter){
		.options = catalog->options,
		.view = views[catalog->options->mode],
		.catalog = catalog,
		.settings = settings,
		.interval.start_ns = clock_ns(),
	};
}

void reporter_free(struct reporter *reporter)
{
	struct vec *vecs[] = {&reporter->out.text, &reporter->notes.text, &reporter->unprobed,
			      &reporter->taken,	   &reporter->lines,	  &reporter->line_text};

	if (reporter->view->release)
		reporter->view->release(reporter);
	for (size_t i = 0; i < COUNT_OF(vecs); i++)
		vec_free(vecs[i]);
	recorder_free(&reporter->recorder);
	hash_map_free(&reporter->totals);
	hash_map_free(&reporter->interval.calls_before);
	hash_map_free(&reporter->errno_habits);
	profile_free(&reporter->profile);
	hash_map_free(&reporter->described_frames);
}

/* The head is read first: a ring that holds events is not swapped until we have taken them. */
static bool take_ring(struct reporter *reporter, const struct lane_reader *reader)
{
	struct lane *lane = reader->lane;
	uint64_t head = LOAD(lane->head), tail = LOAD(lane->tail), size = head - tail;
	uint32_t ring_size = LOAD(lane->ring_size);
	const char *ring = channel_at(reader->channel, LOAD(lane->ring), ring_size);
	size_t start = tail & (ring_size - 1), first = MIN(size, ring_size - start);
	bool taken;

	reporter->taken.size = 0;
	if (!size)
		return false;
	taken = ring && size <= ring_size && ring_size <= RING_BYTES_MAX &&
		vec_append(&reporter->taken, ring + start, first) && vec_append(&reporter->taken, ring, size - first);
	reporter->dropped += !taken;
	STORE(lane->tail, head);
	return taken;
}

void reporter_drain(struct lane_reader *reader)
{
	struct reporter *reporter = reader->reporter;

	if (reporter->view->take && take_ring(reporter, reader))
		reporter->view->take(reporter, reader);
}

void reporter_end_round(struct reporter *reporter)
{
	if (reporter->view->end_round)
		reporter->view->end_round(reporter);
}

static void gather(struct lane_reader *reader, struct hash_map *totals, bool empties, bool is_last)
{
	struct reporter *reporter = reader->reporter;

	reporter_drain(reader);
	if (reporter->view->gather)
		reporter->view->gather(&(struct gathering){reporter, reader->channel, totals, empties}, reader->lane);
	if (is_last)
		reporter->undecided += (uint64_t)LOAD(reader->lane->undecided);
	if (empties)
		STORE(reader->lane->undecided, 0);
	if (is_last && reporter->view->end_lane)
		reporter->view->end_lane(reporter, reader);
}

void reporter_end_lane(struct lane_reader *reader)
{
	reader->has_ended = true;
	gather(reader, &reader->reporter->totals, true, true);
	reader->has_ended = false;
}

struct hash_map reporter_totals(struct reporter *reporter)
{
	struct hash_map copy = {.count = reporter->totals.count};

	if (!copy.count || vec_append(&copy.entries, reporter->totals.entries.data, reporter->totals.entries.size))
		return copy;
	reporter->out.error = ENOMEM;
	return (struct hash_map){0};
}

void reporter_gather(struct lane_reader *reader, struct hash_map *totals, bool is_last)
{
	gather(reader, totals, false, is_last);
}

void reporter_print(struct reporter *reporter, struct hash_map *totals)
{
	interval_begin(reporter);
	if (reporter->view->print)
		reporter->view->print(reporter, totals);
	interval_end(reporter);
	out_flush(&reporter->out);
	hash_map_free(totals);
}

void reporter_print_notes(struct reporter *reporter)
{
	if (!reporter->view->is_table || !catalog_matched(reporter->catalog))
		omissions_text(reporter, &reporter->notes);
	if (reporter->out.error)
		out_printf(&reporter->notes, "probe: cannot write %.300s: %s\n",
			   reporter->options->output ? reporter->options->output : "the report",
			   strerrordesc_np(reporter->out.error));
	out_flush(&reporter->notes);
}
