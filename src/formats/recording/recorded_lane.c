#include "formats/recording/recorded_lane.h"

#include <stdlib.h>

#include "formats/recording/recording.h"

struct held_event {
	struct call_event event;
	uint64_t rank; /* among those of the same time */
};

static int by_time(const void *a, const void *b)
{
	const struct held_event *first = a, *second = b;

	return first->event.ticks != second->event.ticks ? COMPARE(first->event.ticks, second->event.ticks)
							 : COMPARE(first->rank, second->rank);
}

/* Of the calls that start at one tick and last past it, the outermost was written last. */
static void replay_held(struct replay *replay, struct recorded_lane *lane)
{
	size_t count = VEC_COUNT(&lane->held, struct held_event);
	struct held_event *held = lane->held.data;
	bool is_sorted;

	for (size_t i = 0; i < count; i++) {
		const struct call_event *event = &held[i].event;
		struct call_event *next = i + 1 < count ? &held[i + 1].event : NULL;
		bool is_whole = event->kind == RECORD_ENTRY && !event->is_mark && next && next->kind != RECORD_ENTRY &&
				next->sp == event->sp;

		if (is_whole)
			next->ticks = MAX(next->ticks, event->ticks);
		held[i].rank = is_whole && next->ticks > event->ticks ? UINT64_MAX - i : i;
	}
	is_sorted = !count || vec_sort(&lane->held, sizeof *held, by_time);
	VEC_EACH(&lane->held, const struct held_event, next) {
		if (is_sorted)
			builder_take(&replay->builder, &lane->thread, &next->event);
		else
			free(next->event.values);
	}
	replay->builder.dropped += is_sorted ? 0 : count;
	vec_free(&lane->held);
}

static void start_afresh(struct recorded_lane *lane, uint64_t stack)
{
	free(lane->last.values);
	lane->last = (struct call_event){.stack = stack};
}

void lane_end_thread(struct replay *replay, struct recorded_lane *lane)
{
	replay_held(replay, lane);
	builder_end_thread(&replay->builder, &lane->thread);
	start_afresh(lane, 0);
	lane->cut = 0;
}

/* The lane has this event's time and stack pointer already. */
static ALWAYS_INLINE bool pass_on(struct replay *replay, struct recorded_lane *lane, uint64_t index,
				  enum record_kind kind, bool is_mark)
{
	const struct vec *functions = replay->functions;
	const struct recorded_function *function = NULL;
	struct call_event event;

	if (functions && index < VEC_COUNT(functions, struct recorded_function))
		function = VEC_AT(functions, struct recorded_function, index);
	if (functions ? !function || !function->name : index >= RECORDING_FUNCTIONS)
		return false;
	event = (struct call_event){.ticks = MAX(lane->last.ticks, lane->cut),
				    .sp = lane->last.sp,
				    .stack = lane->last.stack,
				    .function = index,
				    .kind = kind,
				    .is_mark = is_mark,
				    .is_clipped = lane->last.ticks < lane->cut,
				    .values = lane->last.values};
	lane->last.values = NULL;
	if (function && function->is_excluded) {
		free(event.values);
	} else if (!replay->sorts_events) {
		builder_take(&replay->builder, &lane->thread, &event);
	} else if (!vec_append(&lane->held, &(struct held_event){event}, sizeof(struct held_event))) {
		free(event.values);
		replay->builder.dropped++;
	}
	return true;
}

static void keep_values(struct replay *replay, struct recorded_lane *lane, uint64_t columns, const uint8_t *bytes,
			size_t size)
{
	struct recorded_values *values = malloc(sizeof *values + size);

	free(lane->last.values);
	lane->last.values = values;
	replay->builder.dropped += !values;
	if (!values)
		return;
	values->columns = columns;
	values->size = size;
	memcpy(values->bytes, bytes, size);
}

static bool take_other_event(struct replay *replay, struct recorded_lane *lane, uint64_t first, uint64_t second,
			     uint64_t third, const uint8_t *end)
{
	switch (first) {
	case RECORD_THREAD:
		lane_end_thread(replay, lane);
		lane->thread.pid = second;
		lane->thread.tid = third;
		return true;
	case RECORD_GOROUTINE:
		lane_end_thread(replay, lane);
		lane->thread.pid = second;
		lane->thread.goroutine = third;
		return true;
	case RECORD_STACK:
		start_afresh(lane, second);
		return true;
	case RECORD_DISPLACED:
		if (lane->last.stack == lane->thread.stack)
			builder_displace(&replay->builder, &lane->thread, second);
		return true;
	case RECORD_MARK:
		lane->last.ticks += unzigzag(third);
		return pass_on(replay, lane, second, RECORD_ENTRY, true);
	case RECORD_CUT:
		lane->cut = MAX(lane->cut, second);
		lane->last.ticks = second;
		lane->last.sp = third;
		return true;
	case RECORD_VALUES:
		if (replay->builder.visitors.needs_values)
			keep_values(replay, lane, second, end - third, third);
		return true;
	case RECORD_NAME:
		memcpy(lane->thread.name, end - third, MIN(third, RECORD_NAME_MAX));
		lane->thread.name[MIN(third, RECORD_NAME_MAX)] = 0;
		lane->thread.is_announced = false;
		return true;
	default:
		return false;
	}
}

bool lane_take_events(struct replay *replay, struct recorded_lane *lane, const uint8_t *at, const uint8_t *end)
{
	uint64_t numbers[3];
	bool good = true;

	while (good && at < end) {
		if (!record_event_read(&at, end, numbers))
			return false;
		if ((numbers[0] & 3) == RECORD_THREAD) {
			good = take_other_event(replay, lane, numbers[0], numbers[1], numbers[2], at);
			continue;
		}
		lane->last.ticks += unzigzag(numbers[1]);
		lane->last.sp += unzigzag(numbers[2]);
		good = pass_on(replay, lane, numbers[0] >> 2, numbers[0] & 3, false);
	}
	return good;
}
