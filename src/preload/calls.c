/* The general collector: it takes a call's values, runs the filter, and hands the calls that pass to their mode. */
#include "preload/capture.h"
#include "preload/lanes.h"

struct call {
	uint64_t ticks, number;
	const struct lane *lane;
	uint32_t pid;
	struct captured captured;
};

const size_t call_data_size = sizeof(struct call);

struct hit {
	struct probe_hit *hit;
	const struct point *point;
	const struct spec *spec;
	struct writer *writer;
	struct call *call;
	struct trace_event *event;
	enum mode mode;
	bool decides_late;
};

static bool begin(struct hit *hit, struct probe_hit *probe_hit, const struct point *point, bool late)
{
	const struct options *options = &point->collector->options;

	*hit = (struct hit){probe_hit, point, VEC_AT(&options->specs, struct spec, point->spec), writer_of(point),
			    probe_call_data(probe_hit)};
	if (!hit->writer)
		return false;
	hit->mode = options->mode;
	hit->decides_late = hit->spec->filter && hit->spec->filter->needs_return;
	hit->event = (struct trace_event *)(hit->writer->body + LANE_RESULTS);
	*hit->event =
		(struct trace_event){.size = sizeof *hit->event, .function = point->function, .spec = point->spec};
	if (hit->mode == TRACE || hit->spec->filter) {
		hit->event->tid = current_tid();
		capture(probe_hit, hit->spec, late, &hit->call->captured, hit->event);
	}
	return true;
}

static bool passes(const struct hit *hit, uint64_t duration)
{
	struct filter_input input = {hit->call->captured.values,
				     hit->call->captured.texts_matched,
				     (double)duration * hit->point->collector->session.ns_per_tick,
				     probe_errno(hit->hit),
				     (int)hit->event->tid,
				     hit->call->captured.bad};

	return !hit->spec->filter || filter_passes(hit->spec, &input);
}

static void drain_if_due(const struct hit *hit)
{
	const struct lane *lane = hit->writer->lane;

	if (hit->point->collector->drain && (hit->mode == TRACE || lane->head - LOAD(lane->tail) > RING_BYTES / 8))
		hit->point->collector->drain();
}

static bool put_trace(const struct hit *hit, enum trace_kind kind, uint64_t ticks)
{
	struct trace_event *event = hit->event;
	struct lane *lane = hit->writer->lane;
	size_t start = lane->head % RING_BYTES, first = MIN(event->size, RING_BYTES - start);

	if (!ring_make_room(hit->writer, hit->point->collector, event->size))
		return false;
	event->kind = kind;
	event->ticks = ticks;
	event->call = hit->call->number;
	/* A child of vfork() writes to its parent's lane. */
	event->pid = event->tid == (uint32_t)lane->owner ? hit->writer->pid : (uint32_t)current_pid();
	event->error_number = probe_errno(hit->hit);
	memcpy(hit->writer->body + start, event, first);
	memcpy(hit->writer->body, (char *)event + first, event->size - first);
	STORE(lane->head, lane->head + event->size);
	return true;
}

/* What is done once for a call that has passed, at its entry if the filter could decide there. */
static void take_call(const struct hit *hit)
{
	if (hit->mode == COUNT)
		((uint64_t *)hit->writer->body)[hit->point->function]++;
	else if (hit->mode == STACKS)
		stacks_add(hit->hit, hit->point);
	else if (hit->mode == INJECT)
		inject(hit->hit, hit->point);
	else if (hit->mode == RECORD)
		record_add(hit->writer, hit->point, RECORD_ENTRY, hit->call->ticks, hit->hit->stack_args);
}

static bool enter(struct hit *hit)
{
	bool wanted = true;

	if (!hit->decides_late && !passes(hit, 0))
		return false;
	hit->call->lane = hit->writer->lane;
	hit->call->pid = hit->writer->pid;
	hit->call->number = ++hit->writer->lane->calls;
	hit->call->ticks = arch_ticks();
	if (hit->mode == TRACE)
		wanted = put_trace(hit, hit->point->entry_only ? TRACE_ENTRY_ONLY : TRACE_ENTRY, hit->call->ticks);
	else if (!hit->decides_late)
		take_call(hit);
	if (hit->mode != TRACE || hit->point->entry_only)
		drain_if_due(hit);
	return wanted;
}

void call_entry(struct probe_hit *probe_hit, void *point)
{
	struct hit hit;

	probe_mute();
	if (!begin(&hit, probe_hit, point, false) || !enter(&hit))
		probe_decline_return(probe_hit);
	probe_unmute();
}

static void leave(const struct hit *hit, uint64_t ticks)
{
	bool passed = !hit->decides_late || passes(hit, ticks - hit->call->ticks);

	/* In a child of fork(), the calls that were open have their entries with the parent. */
	if (hit->mode == TRACE && hit->call->lane == hit->writer->lane && hit->call->pid == hit->writer->pid)
		put_trace(hit, passed ? TRACE_EXIT : TRACE_FILTERED, ticks);
	if (passed && hit->decides_late)
		take_call(hit);
	if (passed && hit->mode == LATENCY)
		latency_add(hit->writer, hit->point, ticks - hit->call->ticks);
	if (passed && hit->mode == RECORD)
		record_add(hit->writer, hit->point, RECORD_EXIT, ticks, hit->hit->stack_args);
	drain_if_due(hit);
}

void call_return(struct probe_hit *probe_hit, void *point)
{
	uint64_t ticks = arch_ticks();
	struct hit hit;

	probe_mute();
	if (begin(&hit, probe_hit, point, true))
		leave(&hit, ticks);
	probe_unmute();
}
