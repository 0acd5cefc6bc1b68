/* A call whose values are read at its entry, and used at its end. All of this is fit for a light handler. */
#pragma once

#include "agent/collect/evaluate.h"
#include "agent/collect/held.h"
#include "agent/reads/plain_loads.h"

struct held_values {
	struct held held;
	size_t size;
	uint64_t words[];
};

struct asked_call {
	const struct lane *lane; /* NULL unless it has passed at the entry */
	uint64_t ticks;
	struct held_values *values; /* or NULL */
	uint64_t for_method[METHOD_DATA_SIZE / sizeof(uint64_t)];
	struct saved_values saved; /* only as many as are needed */
};

static inline size_t asked_call_size(size_t saved_count)
{
	return offsetof(struct asked_call, saved.values) + saved_count * sizeof(uint64_t);
}

/* Where a question puts its values. The word before them is free, for a key. */
static inline uint64_t *values_of(const struct evaluation *evaluation)
{
	return (uint64_t *)evaluation->writer->scratch + 1;
}

static inline size_t values_size(const struct evaluation *evaluation)
{
	return evaluation->put_at - (char *)values_of(evaluation);
}

bool make_room_for_values(struct writer *writer, const struct point *point);

/* Returns false, having counted a dropped event, if there is no room. So does the next. */
static ALWAYS_INLINE bool begin_asking(struct evaluation *evaluation, struct probe_hit *hit, const struct point *point,
				       struct saved_values *saved)
{
	struct writer *writer = writer_of(point);

	if (!writer || (writer->scratch_size < sizeof(uint64_t) + point->question->event_bytes &&
			!make_room_for_values(writer, point)))
		return false;
	if (point->question->reads_memory)
		plain_loads_decide(hit, point->module_low);
	*evaluation = (struct evaluation){hit, point, writer, saved, .put_at = writer->scratch + sizeof(uint64_t)};
	return true;
}

/* Keeps the values that have been put so far. */
bool hold_values(const struct evaluation *evaluation, struct asked_call *call);

/* Puts them again, and holds them no longer. With no evaluation, they are only released. */
void release_values(struct evaluation *evaluation, struct asked_call *call);
