#include "agent/groups/pairs.h"

#include "agent/collect/stack_ids.h"
#include "agent/groups/grouped.h"
#include "agent/groups/open_starts.h"
#include "agent/methods/latency.h"
#include "agent/runtime/ticks.h"

enum { START_STACK }; /* among a start's for_method */

/* Either target's steps for the return put only this. Returns NULL if it is null. */
static const struct put_value *read_match(struct probe_hit *hit, const struct point *point, struct asked_call *call)
{
	const struct put_value *match;
	struct evaluation evaluation;

	if (!begin_asking(&evaluation, hit, point, &call->saved))
		return NULL;
	evaluate(&evaluation, steps_of(point->question) + point->question->return_at);
	match = (const struct put_value *)values_of(&evaluation);
	return values_size(&evaluation) && (match->bits || !match->is_text) ? match : NULL;
}

static ALWAYS_INLINE void enter_start(struct probe_hit *hit, const struct point *point, struct asked_call *call)
{
	struct evaluation evaluation;
	struct histogram *histogram;

	if (!begin_asking(&evaluation, hit, point, &call->saved))
		return;
	if (!evaluate(&evaluation, steps_of(point->question))) {
		if (!point->question->has_match)
			start_add(point, NULL, NULL);
		return;
	}
	histogram = latency_histogram(evaluation.writer, point);
	if (!histogram || !hold_values(&evaluation, call))
		return;
	histogram->open++;
	if (point->question->slowest)
		call->for_method[START_STACK] = stack_id(hit, point, &evaluation.writer->lane->stacks);
	call->lane = evaluation.writer->lane;
	call->ticks = ticks_now();
}

static ALWAYS_INLINE void wait_for_end(struct probe_hit *hit, const struct point *point, struct asked_call *call)
{
	const struct put_value *match;

	if (!call->lane)
		return;
	match = point->question->has_match ? read_match(hit, point, call) : NULL;
	if (match || !point->question->has_match)
		start_add(point, call, match);
	release_values(NULL, call);
}

void pair_start_hit(struct probe_hit *hit, void *point)
{
	struct asked_call call;

	call.lane = NULL;
	call.saved.present = call.for_method[START_STACK] = 0;
	enter_start(hit, point, &call);
	wait_for_end(hit, point, &call);
}

void pair_start_entry(struct probe_hit *hit, void *point)
{
	enter_start(hit, point, probe_call_data(hit));
}

/* In a child of fork(), a call that was open is the parent's start. */
void pair_start_return(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	struct asked_call *call = probe_call_data(hit);

	if (began_here(call->lane, &own_writers()[point->writer]))
		wait_for_end(hit, point, call);
	release_values(NULL, call);
}

void pair_start_left(struct probe_hit *hit, void *point)
{
	(void)point;
	release_values(NULL, probe_call_data(hit));
}

/* The rest of the start's question is asked here, where it has no registers. */
static void finish_pair(struct probe_hit *hit, const struct point *end, struct start *start, uint64_t ticks)
{
	const struct point *point = start->point;
	struct evaluation evaluation;
	bool passes;

	if (!begin_asking(&evaluation, hit, point, &start->call.saved))
		return;
	if (point->question->reads_memory)
		plain_loads_decide(hit, end->module_low);
	release_values(&evaluation, &start->call);
	evaluation.duration_ticks = (int64_t)(ticks - start->call.ticks) < 0 ? 0 : ticks - start->call.ticks;
	evaluation.is_left = true;
	passes = evaluate(&evaluation, steps_of(point->question) + point->question->pair_end_at);
	latency_end_pair(evaluation.writer, point, evaluation.duration_ticks, passes);
	if (passes)
		grouped_take(&evaluation, start->call.for_method[START_STACK]);
}

static ALWAYS_INLINE void end_pair(struct probe_hit *hit, const struct point *point, struct asked_call *call,
				   uint64_t ticks)
{
	const struct put_value *match = point->question->has_match ? read_match(hit, point, call) : NULL;
	struct start *start = match || !point->question->has_match ? start_take(point, match) : NULL;

	if (!start)
		return;
	if (start->point)
		finish_pair(hit, point, start, ticks);
	release_values(NULL, &start->call);
	held_release(&start->held);
}

static ALWAYS_INLINE void enter_end(struct probe_hit *hit, const struct point *point, struct asked_call *call)
{
	struct evaluation evaluation;

	if (point->question->has_match && begin_asking(&evaluation, hit, point, &call->saved))
		evaluate(&evaluation, steps_of(point->question));
}

void pair_end_hit(struct probe_hit *hit, void *point)
{
	uint64_t ticks = ticks_now();
	struct asked_call call;

	call.saved.present = 0;
	enter_end(hit, point, &call);
	end_pair(hit, point, &call, ticks);
}

void pair_end_entry(struct probe_hit *hit, void *point)
{
	enter_end(hit, point, probe_call_data(hit));
}

void pair_end_return(struct probe_hit *hit, void *point)
{
	end_pair(hit, point, probe_call_data(hit), ticks_now());
}
