/*
 * A flight recorder runs this on nearly every event. The ends of all numbers in a window of bytes are found at once, so
 * that reading one event does not wait for the length of the last.
 */
#include "formats/recording/skim_calls.h"

#define WINDOW 64
#define OVERREAD 4 /* past a window */
#define PENDING_MAX 256
#define TOO_LONG 0x8000

/* An entry that the builder has not been given. */
struct pending_entry {
	uint64_t sp, ticks;
	uint32_t first; /* the bytes of its first number */
};

struct skimming {
	struct pending_entry *top, *bottom; /* the bottom one stands for the builder's innermost call */
	uint64_t sp, ticks, ended;
};

/* By two bytes: the number that starts with them, or TOO_LONG. */
static uint16_t short_numbers[1 << 16];

static void fill_short_numbers(void)
{
	for (unsigned bytes = 0; bytes < COUNT_OF(short_numbers); bytes++) {
		unsigned low = bytes & 0xff, high = bytes >> 8;

		short_numbers[bytes] = low < 0x80 ? low : high < 0x80 ? (low & 0x7f) | high << 7 : TOO_LONG;
	}
}

static ALWAYS_INLINE uint64_t load(const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	__builtin_memcpy(&value, bytes, size);
	return value;
}

/* A bit for each byte that ends a number. The product gathers the top bits of eight bytes. */
static ALWAYS_INLINE uint64_t ends_in(const uint8_t *window)
{
	uint64_t goes_on = 0;

#pragma GCC unroll 8
	for (unsigned at = 0; at < WINDOW; at += 8)
		goes_on |= (load(window + at, 8) & UINT64_C(0x8080808080808080)) * UINT64_C(0x0002040810204081) >>
			   56 << at;
	return ~goes_on;
}

/* Times are added up in their zigzag form, which is twice what they are as long as none goes back. */
static ALWAYS_INLINE bool take_event(struct skimming *state, uint32_t first, unsigned elapsed, unsigned moved)
{
	struct pending_entry *top = state->top;
	uint64_t sp = state->sp + unzigzag(moved);

	if ((elapsed | moved) & TOO_LONG || elapsed & 1)
		return false;
	if (first & 1) {
		if (sp != top->sp || (first & ~3U) != top->first || top == state->bottom)
			return false;
		state->top--;
		state->ended++;
	} else {
		if (first & 2 || sp > top->sp || (sp == top->sp && first == top->first))
			return false;
		*++state->top = (struct pending_entry){sp, state->ticks + elapsed, first};
	}
	state->sp = sp;
	state->ticks += elapsed;
	return true;
}

/* Moves past the window's whole events. Returns false if it has stopped at one of them, or has found none. */
static ALWAYS_INLINE bool take_window(struct skimming *state, const uint8_t **at)
{
	static const uint32_t masks[] = {0xff, 0xffff, 0xffffff};
	const uint8_t *window = *at;
	uint64_t ends = ends_in(window);
	size_t start = 0;

	for (;;) {
		uint64_t later_ends = ends & (ends - 1), last_ends = later_ends & (later_ends - 1);
		size_t first_end;

		*at = window + start;
		if (!last_ends)
			return start;
		first_end = (unsigned)__builtin_ctzll(ends);
		if (first_end - start >= COUNT_OF(masks) ||
		    !take_event(state, load(window + start, 4) & masks[first_end - start],
				short_numbers[load(window + first_end + 1, 2)],
				short_numbers[load(window + (unsigned)__builtin_ctzll(later_ends) + 1, 2)]))
			return false;
		start = (unsigned)__builtin_ctzll(last_ends) + 1;
		ends = last_ends & (last_ends - 1);
	}
}

static struct pending_entry innermost_call(const struct recorded_thread *thread)
{
	size_t depth = VEC_COUNT(&thread->calls, struct recorded_call);
	const struct recorded_call *call = depth ? VEC_AT(&thread->calls, struct recorded_call, depth - 1) : NULL;
	char first[RECORD_EVENT_MAX] = {0};

	if (!call)
		return (struct pending_entry){UINT64_MAX};
	record_number_write(first, (uint64_t)call->function << 2);
	return (struct pending_entry){call->sp, .first = load((const uint8_t *)first, 4)};
}

static uint32_t function_of(uint32_t first)
{
	return ((first & 0x7f) | (first >> 1 & 0x3f80) | (first >> 2 & 0x1fc000)) >> 2;
}

const uint8_t *skim_nested_calls(struct call_builder *builder, struct recorded_lane *lane, const uint8_t *at,
				 const uint8_t *end)
{
	struct pending_entry pending[PENDING_MAX + WINDOW];
	struct call_event *last = &lane->last;
	struct skimming state = {pending, pending, last->sp};

	if (end - at < WINDOW + OVERREAD || last->values || last->stack != lane->thread.stack)
		return at;
	if (!short_numbers[1])
		fill_short_numbers();
	*pending = innermost_call(&lane->thread);
	while (end - at >= WINDOW + OVERREAD && state.top < pending + PENDING_MAX && take_window(&state, &at))
		;
	for (const struct pending_entry *entry = pending + 1; entry <= state.top; entry++)
		builder_take(builder, &lane->thread,
			     &(struct call_event){last->ticks + entry->ticks / 2, entry->sp, last->stack,
						  function_of(entry->first), RECORD_ENTRY});
	last->ticks += state.ticks / 2;
	last->sp = state.sp;
	builder->ended += state.ended;
	return at;
}
