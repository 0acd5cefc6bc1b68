/* The collectors that take the light detour: integer code with direct calls only. */
#include "preload/lanes.h"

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

/* Most numbers take one byte or two, and which is hard to predict, so those two cases share a path. */
static inline uint64_t put_varint(char *ring, uint64_t head, uint64_t value)
{
	for (; __builtin_expect(value >= 1 << 14, 0); value >>= 7)
		ring[head++ % RING_BYTES] = (char)(value | 0x80);
	ring[head % RING_BYTES] = (char)((value & 0x7f) | (value >= 0x80) << 7);
	ring[(head + 1) % RING_BYTES] = (char)(value >> 7);
	return head + 1 + (value >= 0x80);
}

static inline void put_event(struct writer *writer, uint64_t first, uint64_t second, uint64_t third)
{
	struct lane *lane = writer->lane;
	char *ring = writer->body;

	STORE(lane->head, put_varint(ring, put_varint(ring, put_varint(ring, lane->head, first), second), third));
}

static __attribute__((noinline)) bool prepare_ring(struct writer *writer, const struct collector *collector)
{
	if (!ring_make_room(writer, collector, (size_t)2 * RECORD_EVENT_MAX))
		return false;
	if (!writer->announced) {
		put_event(writer, RECORD_THREAD, writer->pid, current_tid());
		writer->announced = true;
		writer->ticks = collector->session.start_ticks;
		writer->sp = 0;
	}
	return true;
}

static inline void add_event(struct writer *writer, const struct point *point, enum record_kind kind, uint64_t ticks,
			     const void *sp)
{
	uint64_t words = (uintptr_t)sp / 8;

	if (__builtin_expect(writer->lane->head + (size_t)2 * RECORD_EVENT_MAX > writer->limit, 0) &&
	    !prepare_ring(writer, point->collector))
		return;
	put_event(writer, point->function << 2 | kind, zigzag(ticks - writer->ticks), zigzag(words - writer->sp));
	writer->ticks = ticks;
	writer->sp = words;
}

void record_add(struct writer *writer, const struct point *point, enum record_kind kind, uint64_t ticks, const void *sp)
{
	add_event(writer, point, kind, ticks, sp);
}

void record_entry(struct probe_hit *hit, void *point)
{
	struct writer *writer = writer_of(point);

	if (writer)
		add_event(writer, point, RECORD_ENTRY, arch_ticks(), hit->stack_args);
}

void record_return(struct probe_hit *hit, void *point)
{
	struct writer *writer = writer_of(point);

	if (writer)
		add_event(writer, point, RECORD_EXIT, arch_ticks(), hit->stack_args);
}
