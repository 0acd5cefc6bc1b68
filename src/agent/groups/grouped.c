#include "agent/groups/grouped.h"

#include "agent/groups/group_table.h"
#include "agent/groups/slowest.h"
#include "agent/runtime/ticks.h"

static ALWAYS_INLINE void add_to_group(const struct evaluation *evaluation)
{
	group_add(evaluation->writer->lane, evaluation->point,
		  key_from_values(evaluation->point, values_of(evaluation), evaluation->put_at),
		  (struct group_addition){evaluation->saved, evaluation->duration_ticks});
}

void grouped_take(const struct evaluation *evaluation, shared_offset stack)
{
	const struct question *question = evaluation->point->question;

	if (question->slowest)
		keep_if_slow(evaluation, stack);
	if (question->key_count || question->sum.kind || question->hist.kind)
		add_to_group(evaluation);
}

/* `latency` comes here with an inlined copy, which it only counts. */
void grouped_hit(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	const struct method *method = point->collector->method;
	struct evaluation evaluation;
	struct saved_values saved;

	saved.present = 0;
	if (!begin_asking(&evaluation, hit, point, &saved) || !evaluate(&evaluation, steps_of(point->question)))
		return;
	if (__builtin_expect(method->reads_clock, 0))
		method->take(&(struct passed_call){hit, point, evaluation.writer});
	else
		add_to_group(&evaluation);
}

/* The groups have all the calls of `count`, so its table is free for those that have not ended. */
static void count_open_call(const struct writer *writer, const struct point *point, int change)
{
	uint64_t *open = table_entry(writer, point, sizeof *open);

	if (open)
		*open += change;
}

static struct passed_call passed(const struct evaluation *evaluation, struct asked_call *call, uint64_t end_ticks)
{
	return (struct passed_call){.hit = evaluation->hit,
				    .point = evaluation->point,
				    .writer = evaluation->writer,
				    .start_ticks = call->ticks,
				    .end_ticks = end_ticks,
				    .data = call->for_method,
				    .is_left = evaluation->is_left};
}

void grouped_entry(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	const struct method *method = point->collector->method;
	struct asked_call *call = probe_call_data(hit);
	struct evaluation evaluation;
	struct passed_call opened;

	if (!begin_asking(&evaluation, hit, point, &call->saved) || !evaluate(&evaluation, steps_of(point->question)) ||
	    !hold_values(&evaluation, call))
		return;
	call->lane = evaluation.writer->lane;
	call->ticks = method->reads_clock || point->question->reads_clock ? ticks_now() : 0;
	opened = passed(&evaluation, call, 0);
	if (method->open)
		method->open(&opened);
	else
		count_open_call(evaluation.writer, point, 1);
}

static ALWAYS_INLINE void end(struct probe_hit *hit, const struct point *point, bool is_left)
{
	const struct method *method = point->collector->method;
	struct asked_call *call = probe_call_data(hit);
	uint64_t ticks = call->ticks ? ticks_now() : 0;
	struct evaluation evaluation;
	struct passed_call ended;
	bool passes;

	if (!call->lane || !begin_asking(&evaluation, hit, point, &call->saved)) {
		release_values(NULL, call);
		return;
	}
	release_values(&evaluation, call);
	/* The counters of two cores may differ by a little. */
	evaluation.duration_ticks = (int64_t)(ticks - call->ticks) < 0 ? 0 : ticks - call->ticks;
	evaluation.is_left = is_left;
	passes = evaluate(&evaluation, steps_of(point->question) + point->question->return_at);
	ended = passed(&evaluation, call, ticks);
	if (method->open)
		(passes ? method->take_return : method->discard)(&ended);
	else if (began_here(call->lane, evaluation.writer))
		count_open_call(evaluation.writer, point, -1);
	if (passes)
		grouped_take(&evaluation, 0);
}

void grouped_return(struct probe_hit *hit, void *point)
{
	end(hit, point, false);
}

void grouped_left(struct probe_hit *hit, void *point)
{
	end(hit, point, true);
}
