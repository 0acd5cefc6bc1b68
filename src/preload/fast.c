/* The collectors that take the light detour: integer code with direct calls only. */
#include <endian.h>

#include "preload/lanes.h"

#define SHORT_LIMIT (1 << 14) /* two bytes hold the numbers below this */
#define SHORT_EVENT_MAX 8

uint64_t *count_array(void *collector)
{
	struct writer *writer = writer_claim(collector);

	return writer ? (uint64_t *)writer->body : NULL;
}

static inline void add_to_histogram(struct writer *writer, const struct point *point, uint64_t ticks)
{
	const struct session *session = &point->collector->session;
	uint32_t *offset = (uint32_t *)writer->body + point->function;
	struct histogram *histogram;

	if (!*offset)
		*offset = session_allocate(session, sizeof *histogram);
	if (!*offset) {
		count_dropped(point->collector);
		return;
	}
	histogram = (struct histogram *)(session_data_start(session) + *offset);
	/* The counters of two cores may differ by a little. */
	ticks = (int64_t)ticks < 0 ? 0 : ticks;
	histogram->total += ticks;
	histogram->max = MAX(histogram->max, ticks);
	histogram->buckets[histogram_bucket(ticks)]++;
}

void latency_add(struct writer *writer, const struct point *point, uint64_t ticks)
{
	add_to_histogram(writer, point, ticks);
}

void latency_entry(struct probe_hit *hit, void *point)
{
	(void)point;
	*(uint64_t *)probe_call_data(hit) = arch_ticks();
}

void latency_return(struct probe_hit *hit, void *point)
{
	uint64_t ticks = arch_ticks() - *(uint64_t *)probe_call_data(hit);
	struct writer *writer = writer_of(point);

	if (writer)
		add_to_histogram(writer, point, ticks);
}

static size_t encode_number(char *bytes, uint64_t value)
{
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = (char)(value | 0x80);
	bytes[size] = (char)value;
	return size + 1;
}

void record_prepare(struct point *point)
{
	point->event = 0;
	point->event_bits = 8 * encode_number((char *)&point->event, (uint64_t)point->function << 2);
	point->event = le32toh(point->event);
}

static void put_event(struct writer *writer, uint64_t first, uint64_t second, uint64_t third)
{
	char event[RECORD_EVENT_MAX];
	size_t size = encode_number(event, first);

	size += encode_number(event + size, second);
	size += encode_number(event + size, third);
	for (size_t i = 0; i < size; i++)
		((volatile char *)writer->body)[(writer->lane->head + i) % RING_BYTES] = event[i];
	STORE(writer->lane->head, writer->lane->head + size);
}

OUT_OF_LINE void record_add(struct writer *writer, const struct point *point, enum record_kind kind, uint64_t ticks,
			    const void *sp)
{
	uint64_t words = (uintptr_t)sp / 8, ring_end;

	if (!ring_make_room(writer, point->collector, (size_t)2 * RECORD_EVENT_MAX))
		return;
	if (!writer->announced) {
		put_event(writer, RECORD_THREAD, writer->pid, current_tid());
		writer->announced = true;
		writer->ticks = point->collector->session.start_ticks;
		writer->sp = 0;
	}
	put_event(writer, point->function << 2 | kind, zigzag(ticks - writer->ticks), zigzag(words - writer->sp));
	writer->ticks = ticks;
	writer->sp = words;
	ring_end = align_up(writer->lane->head + 1, RING_BYTES);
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
	uint64_t words = (uintptr_t)sp / 8, moved = zigzag(words - writer->sp), ticks = arch_ticks();
	uint64_t elapsed = ticks - writer->ticks, event;
	struct lane *lane = writer->lane;
	unsigned moved_bits, elapsed_bits;

	if (__builtin_expect(elapsed >= SHORT_LIMIT / 2 || moved >= SHORT_LIMIT || lane->head >= writer->straight_limit,
			     0)) {
		record_add(writer, point, kind, ticks, sp);
		return;
	}
	writer->ticks = ticks;
	writer->sp = words;
	moved = encode_short(moved, &moved_bits);
	event = encode_short(2 * elapsed, &elapsed_bits);
	event = htole64((event | moved << elapsed_bits) << point->event_bits | point->event | kind);
	__builtin_memcpy(writer->body + lane->head % RING_BYTES, &event, sizeof event);
	STORE(lane->head, lane->head + (point->event_bits + elapsed_bits + moved_bits) / 8);
}

static OUT_OF_LINE void record_first(const struct probe_hit *hit, const struct point *point, enum record_kind kind)
{
	struct writer *writer = writer_claim(point->collector);

	if (writer)
		record_add(writer, point, kind, arch_ticks(), hit->stack_args);
}

/* Every call here is a tail call, so that the usual way needs no stack frame. */
static ALWAYS_INLINE void record(const struct probe_hit *hit, const struct point *point, enum record_kind kind)
{
	struct writer *writer = &writers[point->slot];

	if (__builtin_expect(writer->generation == point->generation, 1))
		add_event(writer, point, kind, hit->stack_args);
	else
		record_first(hit, point, kind);
}

void record_entry(struct probe_hit *hit, void *point)
{
	record(hit, point, RECORD_ENTRY);
}

void record_return(struct probe_hit *hit, void *point)
{
	record(hit, point, RECORD_EXIT);
}
