#include "agent/methods/record.h"

#include "agent/engine/process_state.h"
#include "agent/methods/record_extras.h"
#include "agent/runtime/ticks.h"
#include "session/record_events.h"

#define SHORT_LIMIT (1 << 14) /* two bytes hold the numbers below this */
#define SHORT_EVENT_MAX 8

static void prepare(struct point *point)
{
	point->event = 0;
	point->event_bits = 8 * record_number_write((char *)&point->event, (uint64_t)point->function << 2);
}

static void put_event(struct writer *writer, uint64_t first, uint64_t second, uint64_t third)
{
	char event[RECORD_EVENT_MAX];

	ring_put(writer, event, record_event_write(event, first, second, third));
}

static OUT_OF_LINE void record_add(struct writer *writer, const struct point *point, enum record_kind kind,
				   uint64_t ticks, const void *sp, const struct put_values *values)
{
	uint64_t words = (uintptr_t)sp / 8, ring_end;
	struct goroutine *goroutine = own_goroutine();
	uintptr_t stack = running_thread()->stack, origin = goroutine ? goroutine->origin : 0;

	if (!ring_make_room(writer, point->collector, (size_t)6 * RECORD_EVENT_MAX + (values ? values->size : 0)))
		return;
	if (writer->recorded_tid != cached_tid()) {
		/* After a raw fork libc still has the parent's id, and the child has one thread. */
		put_event(writer, RECORD_THREAD, writer->lane->owner.pid,
			  process_state->is_sure_of_id ? (uint32_t)cached_tid() : writer->lane->owner.pid);
		writer->recorded_tid = cached_tid();
		writer->ticks = point->collector->link.settings.start_ticks;
		writer->sp = writer->stack = writer->recorded_name = 0;
	}
	record_thread_name(writer);
	if (writer->stack != stack || writer->origin != origin || writer->is_torn ||
	    (goroutine && goroutine->recorded_in != writer)) {
		put_event(writer, RECORD_STACK, stack / 8, goroutine ? ++goroutine->recorded_pieces : 0);
		if (goroutine)
			goroutine->recorded_in = writer;
		writer->ticks = point->collector->link.settings.start_ticks;
		writer->sp = origin / 8;
		writer->origin = origin;
		writer->stack = stack;
		writer->is_torn = false;
	}
	if (writer->displaced)
		put_event(writer, RECORD_DISPLACED, writer->displaced / 8, 0);
	writer->displaced = 0;
	if (values && values->size)
		record_values(writer, point, *values);
	if (point->entry_only) {
		put_event(writer, RECORD_MARK, point->function, zigzag(ticks - writer->ticks));
	} else {
		put_event(writer, point->function << 2 | kind, zigzag(ticks - writer->ticks),
			  zigzag(words - writer->sp));
		writer->sp = words;
	}
	writer->ticks = ticks;
	/* Nothing tells when the thread takes up another goroutine. */
	if (running_thread()->goroutine) {
		writer->straight_limit = 0;
		return;
	}
	if (!writers_may_go_straight)
		writers_may_go_straight = true;
	ring_end = align_up(writer->lane->head + 1, writer->ring_mask + 1);
	writer->straight_limit = MIN(writer->limit, ring_end) - SHORT_EVENT_MAX;
}

/* Whether a short number takes one byte or two is hard to predict, so there is no branch. */
static ALWAYS_INLINE uint64_t encode_short(uint64_t value, unsigned *bits)
{
	uint64_t high = value & -0x80, more = (high + (SHORT_LIMIT - 0x80)) / SHORT_LIMIT << 7;

	*bits = 8 + more / 16;
	return value + high + more;
}

/*
 * Nearly all events are short, and have room before the ring's end. They take one store, whose address is known early.
 */
static ALWAYS_INLINE void add_event(struct writer *writer, const struct point *point, enum record_kind kind,
				    const void *sp)
{
	uint64_t words = (uintptr_t)sp / 8, moved = zigzag(words - writer->sp), ticks = ticks_now();
	uint64_t elapsed = ticks - writer->ticks, event;
	struct lane *lane = writer->lane;
	unsigned moved_bits, elapsed_bits;

	if (__builtin_expect(elapsed >= SHORT_LIMIT / 2 || moved >= SHORT_LIMIT ||
				     lane->head >= writer->straight_limit || writer->recorded_tid != cached_tid(),
			     0)) {
		record_add(writer, point, kind, ticks, sp, NULL);
		return;
	}
	writer->ticks = ticks;
	writer->sp = words;
	moved = encode_short(moved, &moved_bits);
	event = encode_short(2 * elapsed, &elapsed_bits);
	event = (event | moved << elapsed_bits) << point->event_bits | point->event | kind;
	__builtin_memcpy(writer->ring + (lane->head & writer->ring_mask), &event, sizeof event);
	STORE(lane->head, lane->head + (point->event_bits + elapsed_bits + moved_bits) / 8);
}

static OUT_OF_LINE void record_first(const struct probe_hit *hit, const struct point *point, enum record_kind kind)
{
	struct writer *writer = writer_of(point);

	if (writer)
		record_add(writer, point, kind, ticks_now(), hit->stack_args, NULL);
}

/* Every call here is a tail call, so that the usual way needs no stack frame. */
static ALWAYS_INLINE void record(const struct probe_hit *hit, const struct point *point, enum record_kind kind)
{
	struct writer *writer = &own_writers()[point->writer];

	if (__builtin_expect(writer->lane != NULL, 1))
		add_event(writer, point, kind, hit->stack_args);
	else
		record_first(hit, point, kind);
}

static void on_entry(struct probe_hit *hit, void *point)
{
	record(hit, point, RECORD_ENTRY);
}

static void on_return(struct probe_hit *hit, void *point)
{
	record(hit, point, RECORD_EXIT);
}

static void on_left(struct probe_hit *hit, void *point)
{
	record_first(hit, point, RECORD_LEFT);
}

static void on_marker(struct probe_hit *hit, void *point)
{
	record_first(hit, point, RECORD_ENTRY);
}

static void take(const struct passed_call *call)
{
	struct put_values values = entry_values(call);

	record_add(call->writer, call->point, RECORD_ENTRY, call->start_ticks, call->hit->stack_args, &values);
}

static void take_return(const struct passed_call *call)
{
	record_add(call->writer, call->point, call->is_left ? RECORD_LEFT : RECORD_EXIT, call->end_ticks,
		   call->hit->stack_args, &(struct put_values){call->values, call->values_size});
	release_entry_values(call);
}

const struct method record_method = {
	.on_entry = on_entry,
	.on_return = on_return,
	.on_left = on_left,
	.on_cut = on_left, /* readers pass over the end of a call that is not open */
	.on_entry_only = on_marker,
	.open = keep_entry_values,
	.discard = release_entry_values,
	.take = take,
	.take_return = take_return,
	.reads_clock = true,
	.prepare = prepare,
};
