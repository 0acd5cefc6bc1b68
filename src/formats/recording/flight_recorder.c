/*
 * Events are differences, and an exit means nothing without its entry. So the events that are forgotten are first
 * followed as a reader would follow them, and what is open then is written ahead of those that are kept.
 */
#include "formats/recording/flight_recorder.h"

#include "formats/recording/recording.h"
#include "formats/recording/skim_calls.h"
#include "formats/writer.h"

#define SLICES 32 /* a lane forgets this part of its events before the oldest lane is chosen again */
#define PIECE_BYTES (BLOCK_BYTES_MAX / 4)

struct flight_lane {
	struct recorded_lane past; /* as of the first event that is kept */
	uint64_t forgotten_until;  /* the latest time among the others */
	struct vec events;
	size_t start; /* in `events` */
	bool has_past, has_ended;
	uint64_t ended_at; /* how many bytes had been taken by the end of that round */
};

struct queued_lane {
	uint64_t ticks; /* of its oldest event */
	struct flight_lane *lane;
};

static size_t size_of(const struct flight_lane *lane)
{
	return lane->events.size - lane->start;
}

static const uint8_t *first_of(const struct flight_lane *lane)
{
	return (const uint8_t *)lane->events.data + lane->start;
}

static struct flight_lane *lane_of(struct flight_recorder *recorder, uint32_t number)
{
	size_t needed = ((size_t)number + 1) * sizeof(struct flight_lane);
	struct flight_lane *lane;

	if (needed > recorder->lanes.size && !vec_grow(&recorder->lanes, needed - recorder->lanes.size))
		return NULL;
	lane = VEC_AT(&recorder->lanes, struct flight_lane, number);
	lane->past.thread.lane = number;
	return lane;
}

void flight_take(struct flight_recorder *recorder, uint32_t number, const void *events, size_t size)
{
	struct flight_lane *lane = lane_of(recorder, number);

	recorder->forgotten.builder.visitors.needs_values = true;
	if (!lane || !vec_append(&lane->events, events, size)) {
		recorder->forgotten.builder.dropped++;
		return;
	}
	lane->has_ended = false;
	recorder->kept += size;
	recorder->taken += size;
}

void flight_end_lane(struct flight_recorder *recorder, uint32_t number)
{
	struct flight_lane *lane = lane_of(recorder, number);

	if (!lane)
		return;
	lane->has_ended = true;
	lane->ended_at = 0;
}

/* Returns the next event. Past one that is damaged, nothing can be read. */
static const uint8_t *forget_one(struct flight_recorder *recorder, struct flight_lane *lane, const uint8_t *at,
				 const uint8_t *end)
{
	const uint8_t *next = at;
	uint64_t numbers[3];

	if (!record_event_read(&next, end, numbers) || !lane_take_events(&recorder->forgotten, &lane->past, at, next)) {
		recorder->forgotten.builder.dropped++;
		return end;
	}
	lane->forgotten_until = numbers[0] == RECORD_THREAD || numbers[0] == RECORD_GOROUTINE
					? 0
					: MAX(lane->forgotten_until, lane->past.last.ticks);
	return next;
}

/* Forgets whole events, of at least so many bytes, which the lane has. */
static void forget(struct flight_recorder *recorder, struct flight_lane *lane, size_t size)
{
	const uint8_t *first = first_of(lane), *at = first, *end = first + size_of(lane);

	while (at < first + size) {
		at = skim_nested_calls(&recorder->forgotten.builder, &lane->past, at, first + size);
		lane->forgotten_until = MAX(lane->forgotten_until, lane->past.last.ticks);
		if (at < first + size)
			at = forget_one(recorder, lane, at, end);
	}
	lane->has_past = true;
	lane->start += at - first;
	recorder->kept -= at - first;
}

/* When its first kept call or mark happened. */
static uint64_t oldest_ticks(const struct flight_lane *lane)
{
	const uint8_t *at = first_of(lane), *end = at + size_of(lane);
	uint64_t ticks = lane->past.last.ticks, numbers[3];

	while (record_event_read(&at, end, numbers)) {
		if (numbers[0] == RECORD_MARK)
			return ticks + unzigzag(numbers[2]);
		if ((numbers[0] & 3) != RECORD_THREAD)
			return ticks + unzigzag(numbers[1]);
		if (numbers[0] == RECORD_THREAD || numbers[0] == RECORD_GOROUTINE || numbers[0] == RECORD_STACK)
			ticks = 0;
	}
	return lane->forgotten_until;
}

/* The queue is a heap with the oldest lane first. */
static void sift_down(struct queued_lane *queue, size_t count, size_t at)
{
	struct queued_lane moved = queue[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && queue[child + 1].ticks < queue[child].ticks;
		if (queue[child].ticks >= moved.ticks)
			break;
		queue[at] = queue[child];
	}
	queue[at] = moved;
}

static void forget_oldest(struct flight_recorder *recorder)
{
	struct queued_lane *queue;
	size_t count;

	recorder->queue.size = 0;
	VEC_EACH(&recorder->lanes, struct flight_lane, lane)
		if (size_of(lane))
			vec_append(&recorder->queue, &(struct queued_lane){oldest_ticks(lane), lane}, sizeof *queue);
	queue = recorder->queue.data;
	count = VEC_COUNT(&recorder->queue, struct queued_lane);
	for (size_t at = count / 2; at--;)
		sift_down(queue, count, at);
	while (count && recorder->kept > recorder->limit) {
		struct flight_lane *lane = queue->lane;
		size_t slice = count > 1 ? size_of(lane) / SLICES + 1 : size_of(lane);

		forget(recorder, lane, MIN(slice, recorder->kept - recorder->limit));
		if (size_of(lane))
			queue->ticks = oldest_ticks(lane);
		else
			*queue = queue[--count];
		sift_down(queue, count, 0);
	}
}

/* Moves the events to the front. A lane that was once busy gives its pages back. */
static void compact(struct flight_lane *lane)
{
	size_t size = size_of(lane);
	struct vec smaller = {0};

	if (lane->events.capacity > PIECE_BYTES && lane->events.size < lane->events.capacity / SLICES &&
	    vec_append(&smaller, first_of(lane), size)) {
		vec_free(&lane->events);
		lane->events = smaller;
	} else {
		memmove(lane->events.data, first_of(lane), size);
		lane->events.size = size;
	}
	lane->start = 0;
}

void flight_trim(struct flight_recorder *recorder)
{
	if (recorder->kept > recorder->limit)
		forget_oldest(recorder);
	VEC_EACH(&recorder->lanes, struct flight_lane, lane) {
		if (lane->start > size_of(lane) / 2)
			compact(lane);
		if (!size_of(lane))
			vec_free(&lane->events);
		if (lane->has_ended && !lane->ended_at)
			lane->ended_at = recorder->taken;
		if (lane->has_ended && lane->has_past && !size_of(lane) &&
		    recorder->taken - lane->ended_at > recorder->limit) {
			lane_end_thread(&recorder->forgotten, &lane->past);
			lane->has_past = false;
		}
	}
}

static void put_event(struct out *out, uint64_t first, uint64_t second, uint64_t third)
{
	char event[RECORD_EVENT_MAX];

	out_bytes(out, event, record_event_write(event, first, second, third));
}

static void put_values(struct out *out, const struct recorded_values *values)
{
	if (!values)
		return;
	put_event(out, RECORD_VALUES, values->columns, values->size);
	out_bytes(out, values->bytes, values->size);
}

static void put_calls(void *out, uint64_t stack, const struct vec *calls, bool is_set_aside)
{
	uint64_t ticks = 0, sp = 0;

	put_event(out, RECORD_STACK, stack, 0);
	VEC_EACH(calls, const struct recorded_call, call) {
		put_values(out, call->values[0]);
		put_event(out, (uint64_t)call->function << 2 | RECORD_ENTRY, zigzag(call->start - ticks),
			  zigzag(call->sp - sp));
		ticks = call->start;
		sp = call->sp;
	}
	if (is_set_aside)
		put_event(out, RECORD_DISPLACED, VEC_AT(calls, struct recorded_call, 0)->sp, 0);
}

/* Events that leave a reader in the state that the forgotten ones did. */
static void put_past(const struct flight_recorder *recorder, const struct flight_lane *lane, struct out *out)
{
	const struct recorded_lane *past = &lane->past;

	put_event(out, past->thread.goroutine ? RECORD_GOROUTINE : RECORD_THREAD, past->thread.pid,
		  past->thread.goroutine ?: past->thread.tid);
	put_event(out, RECORD_NAME, 0, strlen(past->thread.name));
	out_text(out, past->thread.name);
	put_event(out, RECORD_CUT, lane->forgotten_until, 0);
	builder_each_strand(&recorder->forgotten.builder, &past->thread, put_calls, out);
	put_calls(out, past->thread.stack, &past->thread.calls, false);
	put_event(out, RECORD_STACK, past->last.stack, 0);
	put_event(out, RECORD_CUT, past->last.ticks, past->last.sp);
	put_values(out, past->last.values);
}

static void give_pieces(uint32_t lane, const uint8_t *at, size_t size, events_taker *take, void *context)
{
	const uint8_t *end = at + size;
	uint64_t numbers[3];
	bool good = true;

	while (good && at < end) {
		const uint8_t *piece = at;

		if (end - at <= PIECE_BYTES)
			at = end;
		while (good && at < end && at - piece < PIECE_BYTES)
			good = record_event_read(&at, end, numbers);
		take(context, lane, piece, at - piece);
	}
}

bool flight_give(const struct flight_recorder *recorder, events_taker *take, void *context)
{
	struct out past = {0};

	VEC_EACH(&recorder->lanes, const struct flight_lane, lane) {
		const struct recorded_thread *thread = &lane->past.thread;
		bool is_idle = lane->has_ended && !size_of(lane) && !thread->calls.size && !thread->strands;

		past.text.size = 0;
		if (lane->has_past && !is_idle)
			put_past(recorder, lane, &past);
		if (past.text.size && !past.error)
			give_pieces(thread->lane, past.text.data, past.text.size, take, context);
		if (size_of(lane) && !past.error)
			give_pieces(thread->lane, first_of(lane), size_of(lane), take, context);
	}
	vec_free(&past.text);
	return !past.error;
}

void flight_free(struct flight_recorder *recorder)
{
	VEC_EACH(&recorder->lanes, struct flight_lane, lane) {
		lane_end_thread(&recorder->forgotten, &lane->past);
		vec_free(&lane->events);
	}
	vec_free(&recorder->lanes);
	vec_free(&recorder->queue);
	builder_free(&recorder->forgotten.builder);
	*recorder = (struct flight_recorder){0};
}
