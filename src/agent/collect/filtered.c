#include "agent/collect/filtered.h"

#include "agent/collect/evaluate.h"
#include "agent/collect/identity.h"
#include "agent/collect/stack_ids.h"
#include "agent/runtime/ticks.h"
#include "core/hit/hit_memory.h"
#include "session/events.h"

#define FETCH_AHEAD 1024 /* bytes of the ring, which was last in the reader's cache */

struct call {
	const struct lane *lane; /* NULL unless it has passed at the entry */
	uint64_t ticks, number;
	uint64_t for_method[METHOD_DATA_SIZE / sizeof(uint64_t)];
	struct saved_values saved; /* only as many as are needed */
};

_Static_assert(sizeof(struct call) <= PROBE_CALL_DATA_MAX, "a call's record has room for it");

size_t filtered_call_data_size(size_t saved_count)
{
	return offsetof(struct call, saved.values) + saved_count * sizeof(uint64_t);
}

static OUT_OF_LINE bool grow_scratch(struct writer *writer, const struct point *point, size_t size)
{
	writer->scratch = hit_memory_take(2 * size);
	writer->scratch_size = writer->scratch ? 2 * size : 0;
	if (!writer->scratch)
		count_dropped(point->collector);
	return writer->scratch;
}

/* Values are put in the thread's scratch memory. */
static ALWAYS_INLINE bool begin(struct evaluation *evaluation, struct probe_hit *hit, const struct point *point,
				struct call *call)
{
	size_t size = TRACE_EVENT_FIXED + point->question->event_bytes;
	struct writer *writer = writer_of(point);

	if (!writer || (writer->scratch_size < size && !grow_scratch(writer, point, size)))
		return false;
	*evaluation = (struct evaluation){hit, point, writer, &call->saved,
					  .put_at = writer->scratch + sizeof(struct trace_event)};
	return true;
}

/* Unless the ring may be too full or about to wrap, an event is put together right where it goes. */
static ALWAYS_INLINE char *place_event(struct evaluation *evaluation)
{
	const struct writer *writer = evaluation->writer;
	size_t most = TRACE_EVENT_FIXED + evaluation->point->question->event_bytes;
	uint64_t head = writer->lane->head, start = head & writer->ring_mask;

	if (head + most > writer->limit || start + most > writer->ring_mask)
		return writer->scratch;
	__builtin_prefetch(writer->ring + start + FETCH_AHEAD, 1);
	evaluation->put_at = writer->ring + start + sizeof(struct trace_event);
	return writer->ring + start;
}

/* Go has no errno. Returns the event's new size. */
static OUT_OF_LINE size_t add_goroutine(struct trace_event *event)
{
	event->error_number = 0;
	if (own_goroutine()) {
		*(uint64_t *)((char *)event + event->size) = own_goroutine()->id;
		event->size += sizeof(uint64_t);
		event->has_goroutine = true;
	}
	return event->size;
}

static bool send_values(const struct evaluation *evaluation, char *place, const struct call *call, enum trace_kind kind,
			uint64_t ticks)
{
	const struct point *point = evaluation->point;
	struct writer *writer = evaluation->writer;
	struct trace_event *event = (struct trace_event *)place;
	size_t size = evaluation->put_at - place;
	struct caller_ids ids = caller_ids(writer);

	*event = (struct trace_event){
		.size = size,
		.function = point->function,
		.pid = ids.pid,
		.tid = ids.tid,
		.call = call->number,
		.ticks = ticks,
		.error_number = *thread_errno(),
		.question = point->question_index,
		.kind = kind,
	};
	if (__builtin_expect(running_thread()->goroutine != NULL, 0))
		size = add_goroutine(event);
	if (kind <= TRACE_ENTRY_ONLY && point->collector->method->needs_frames)
		event->stack = stack_id(evaluation->hit, point, &writer->lane->stacks);
	if (place != writer->scratch)
		ring_publish(writer, size);
	else if (ring_make_room(writer, point->collector, size))
		ring_put(writer, event, size);
	else
		return false;
	return true;
}

static ALWAYS_INLINE void describe(struct passed_call *passed, const struct evaluation *evaluation, struct call *call,
				   uint64_t end_ticks)
{
	passed->hit = evaluation->hit;
	passed->point = evaluation->point;
	passed->writer = evaluation->writer;
	passed->start_ticks = call->ticks;
	passed->end_ticks = end_ticks;
	passed->data = call->for_method;
	passed->is_left = evaluation->is_left;
	passed->values = evaluation->writer->scratch + sizeof(struct trace_event);
	passed->values_size = evaluation->put_at - passed->values;
	passed->saved = evaluation->saved;
}

static ALWAYS_INLINE void enter(struct probe_hit *hit, const struct point *point, struct call *call, bool has_return)
{
	const struct question *question = point->question;
	const struct method *method = point->collector->method;
	struct evaluation evaluation;
	struct passed_call passed;
	char *place = NULL;

	if (!begin(&evaluation, hit, point, call))
		return;
	if (method->sends_values)
		place = place_event(&evaluation);
	if (!evaluate(&evaluation, steps_of(question)))
		return;
	call->ticks = method->reads_clock || question->reads_clock ? ticks_now() : 0;
	if (place) {
		call->number = own_goroutine() ? ++own_goroutine()->traced_calls : ++evaluation.writer->calls;
		if (!send_values(&evaluation, place, call, has_return ? TRACE_ENTRY : TRACE_ENTRY_ONLY, call->ticks))
			return;
	}
	describe(&passed, &evaluation, call, 0);
	if (has_return) {
		call->lane = evaluation.writer->lane;
		if (question->decides_at_return)
			evaluation.writer->lane->undecided++;
		if (method->open)
			method->open(&passed);
	}
	if (!question->decides_at_return && method->take)
		method->take(&passed);
}

static OUT_OF_LINE void take_hit(struct probe_hit *hit, const struct point *point)
{
	struct call call;

	call.saved.present = 0;
	enter(hit, point, &call, false);
}

/* A count needs nothing of the call but that it passes. */
static OUT_OF_LINE void count_hit(struct probe_hit *hit, const struct point *point)
{
	struct evaluation evaluation;
	struct call call;
	uint64_t *count;

	call.saved.present = 0;
	if (!begin(&evaluation, hit, point, &call) || !evaluate(&evaluation, steps_of(point->question)))
		return;
	count = table_entry(evaluation.writer, point, sizeof *count);
	if (count)
		++*count;
}

void filtered_hit(struct probe_hit *hit, void *data)
{
	const struct point *point = data;

	if (point->collector->method->counts_in_detour && !point->question->decides_at_return)
		count_hit(hit, point);
	else
		take_hit(hit, point);
}

void filtered_entry(struct probe_hit *hit, void *point)
{
	enter(hit, point, probe_call_data(hit), true);
}

/* A trace shows it at once, and does not say that it never returned. Elsewhere it counts as unfinished. */
void filtered_lone_entry(struct probe_hit *hit, void *data)
{
	const struct point *point = data;

	if (point->collector->method->sends_values && !point->question->decides_at_return)
		take_hit(hit, point);
	else
		filtered_entry(hit, data);
}

static ALWAYS_INLINE void end(struct probe_hit *hit, const struct point *point, bool is_left)
{
	const struct method *method = point->collector->method;
	const struct question *question = point->question;
	struct call *call = probe_call_data(hit);
	struct evaluation evaluation;
	struct passed_call passed;
	char *place = NULL;
	uint64_t ticks;
	bool passes;

	if (!call->lane)
		return;
	ticks = call->ticks ? ticks_now() : 0;
	if (!begin(&evaluation, hit, point, call))
		return;
	if (question->decides_at_return && began_here(call->lane, evaluation.writer) &&
	    (call->lane->undecided || own_goroutine()))
		evaluation.writer->lane->undecided--;
	evaluation.duration_ticks = ticks - call->ticks;
	evaluation.is_left = is_left;
	if (method->sends_values)
		place = place_event(&evaluation);
	passes = evaluate(&evaluation, steps_of(question) + question->return_at);
	/* In a child of fork(), the calls that were open have their entries with the parent. */
	if (place && began_here(call->lane, evaluation.writer))
		send_values(&evaluation, place, call,
			    !passes   ? TRACE_FILTERED
			    : is_left ? TRACE_LEFT
				      : TRACE_EXIT,
			    ticks);
	describe(&passed, &evaluation, call, ticks);
	if (!passes && method->discard)
		method->discard(&passed);
	if (!passes)
		return;
	if (question->decides_at_return && method->take)
		method->take(&passed);
	if (method->take_return)
		method->take_return(&passed);
}

void filtered_return(struct probe_hit *hit, void *point)
{
	end(hit, point, false);
}

void filtered_left(struct probe_hit *hit, void *point)
{
	end(hit, point, true);
}
