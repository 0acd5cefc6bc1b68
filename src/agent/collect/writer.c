#include "agent/collect/writer.h"

#include "agent/engine/process_state.h"

#define RING_FIRST (16 << 10)
#define RING_GROWTH 4

_Static_assert(COLLECTORS_MAX * sizeof(struct writer) <= THREAD_CELL_BYTES, "the writers fit a thread's cells");

bool writers_may_go_straight;

/* `probe` offers the lanes of processes that have ended. What they point at may lie anywhere in what is used. */
static shared_offset take_free_lane(struct link *link)
{
	uint64_t first = LOAD(link->header->free_lanes);

	while ((shared_offset)first && link_cover(link, 0)) {
		const struct lane *lane = link_at(link, (shared_offset)first);

		if (SWAP_IF(link->header->free_lanes, &first, ((first >> 32) + 1) << 32 | LOAD(lane->next_free)))
			return (shared_offset)first;
	}
	return 0;
}

static shared_offset add_lane(struct link *link)
{
	shared_offset offset = link_take(link, sizeof(struct lane));
	struct lane *lane = link_at(link, offset);

	if (!offset)
		return 0;
	lane->next = LOAD(link->header->lanes);
	while (!SWAP_IF(link->header->lanes, &lane->next, offset))
		;
	return offset;
}

struct writer *writer_claim(struct writer *writer, struct collector *collector)
{
	const struct process_state *process = identified_process();
	shared_offset offset = take_free_lane(&collector->link);
	struct lane *lane;

	if (!offset)
		offset = add_lane(&collector->link);
	if (!offset) {
		count_dropped(collector);
		return NULL;
	}
	lane = link_at(&collector->link, offset);
	lane->owner = process->id;
	STORE(lane->state, process->is_sure_of_id ? LANE_OWNED : LANE_OWNER_UNSURE);
	writer->ring = link_at(&collector->link, lane->ring);
	writer->ring_mask = (uint64_t)lane->ring_size - 1;
	writer->lane = lane;
	return writer;
}

void *shared_fill(struct collector *collector, shared_offset *place, size_t size)
{
	STORE(*place, link_take(&collector->link, size));
	if (*place)
		return link_at(&collector->link, *place);
	count_dropped(collector);
	return NULL;
}

static bool wait_for_room(struct writer *writer, struct link *link, uint64_t size)
{
	const struct lane *lane = writer->lane;
	struct patience patience = {0};

	while (lane->head + size > LOAD(lane->tail) + lane->ring_size)
		if (!link_wait(link, &patience, NULL, 0))
			return false;
	return true;
}

/* The old ring is not used again, which wastes a third of the last at most. */
static void grow_ring(struct writer *writer, struct link *link, size_t event_size)
{
	struct lane *lane = writer->lane;
	uint32_t size = lane->ring_size ? lane->ring_size * RING_GROWTH : RING_FIRST;
	shared_offset ring;

	while (size < RING_GROWTH * event_size)
		size *= 2;
	size = MIN(size, RING_BYTES_MAX);
	ring = wait_for_room(writer, link, lane->ring_size) ? link_take(link, size) : 0;
	if (!ring)
		return;
	STORE(lane->ring, ring);
	STORE(lane->ring_size, size);
	writer->ring = link_at(link, ring);
	writer->ring_mask = size - 1;
}

/* The limit is set a quarter of the ring ahead, so that a busy thread comes here in time to wake the reader. */
bool ring_make_room(struct writer *writer, struct collector *collector, size_t size)
{
	struct lane *lane = writer->lane;
	uint64_t filled = lane->head - LOAD(lane->tail);
	bool is_full = filled + size > lane->ring_size;

	if (lane->head + size <= writer->limit)
		return true;
	/* In case a hit was abandoned while the ring grew. */
	writer->ring = link_at(&collector->link, lane->ring);
	writer->ring_mask = (uint64_t)lane->ring_size - 1;
	if (filled && (is_full || filled >= lane->ring_size / 8) && link_is_alive(&collector->link) &&
	    !LOAD(collector->link.header->doorbell))
		link_wake_reader(&collector->link);
	if (is_full && lane->ring_size < RING_BYTES_MAX)
		grow_ring(writer, &collector->link, size);
	if (size > lane->ring_size || !wait_for_room(writer, &collector->link, size)) {
		count_dropped(collector);
		return false;
	}
	writer->limit = MIN(lane->head + size + lane->ring_size / 4, LOAD(lane->tail) + lane->ring_size);
	return true;
}

void ring_write(struct writer *writer, size_t offset, const void *bytes, size_t size)
{
	size_t start = (writer->lane->head + offset) & writer->ring_mask,
	       first = MIN(size, writer->ring_mask + 1 - start);

	memcpy(writer->ring + start, bytes, first);
	if (size > first)
		memcpy(writer->ring, (const char *)bytes + first, size - first);
}

void ring_put(struct writer *writer, const void *event, size_t size)
{
	ring_write(writer, 0, event, size);
	ring_publish(writer, size);
}

void writers_note_rename(struct thread *block)
{
	for (size_t i = 0; i < COLLECTORS_MAX; i++)
		((struct writer *)block->cells)[i].straight_limit = 0;
}

void writers_note_switch(struct thread *block)
{
	for (size_t i = 0; i < COLLECTORS_MAX; i++) {
		struct writer *writer = (struct writer *)block->cells + i;

		writer->straight_limit = writer->displaced = 0;
	}
}

void writers_note_displaced(struct thread *block, uintptr_t call_sp)
{
	for (size_t i = 0; i < COLLECTORS_MAX; i++) {
		struct writer *writer = (struct writer *)block->cells + i;

		writer->displaced = MAX(writer->displaced, call_sp + ARCH_CALL_SP_CFA + ARCH_STACK_ARGS);
		writer->straight_limit = 0;
	}
}

void writers_mend(struct thread *block)
{
	for (size_t i = 0; i < COLLECTORS_MAX; i++) {
		struct writer *writer = (struct writer *)block->cells + i;

		writer->is_torn = true;
		writer->limit = writer->straight_limit = 0;
	}
}

void writers_forget(const struct collector *collector)
{
	for (const struct thread *thread = LOAD(threads); thread; thread = thread->next) {
		struct writer *writer = (struct writer *)thread_cells(&thread->hot) + collector->index;

		*writer = (struct writer){.scratch = writer->scratch, .scratch_size = writer->scratch_size};
	}
}
