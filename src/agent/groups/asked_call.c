#include "agent/groups/asked_call.h"

#include "base/sparse_memory.h"
#include "core/hit/hit_memory.h"

_Static_assert(sizeof(struct asked_call) <= PROBE_CALL_DATA_MAX, "a call's record has room for it");

bool make_room_for_values(struct writer *writer, const struct point *point)
{
	size_t size = 2 * (sizeof(uint64_t) + point->question->event_bytes);

	writer->scratch_size = 0;
	COMPILER_BARRIER();
	writer->scratch = hit_memory_take(size);
	COMPILER_BARRIER();
	writer->scratch_size = writer->scratch ? size : 0;
	if (!writer->scratch)
		count_dropped(point->collector);
	return writer->scratch;
}

bool hold_values(const struct evaluation *evaluation, struct asked_call *call)
{
	size_t size = values_size(evaluation);
	struct held_values *values = size ? held_take(evaluation->point->collector, sizeof *values + size) : NULL;

	if (values) {
		values->size = size;
		copy_words(values->words, values_of(evaluation), size);
	}
	call->values = values;
	return values || !size;
}

void release_values(struct evaluation *evaluation, struct asked_call *call)
{
	struct held_values *values = call->values;

	if (!values)
		return;
	call->values = NULL;
	if (evaluation) {
		copy_words(evaluation->put_at, values->words, values->size);
		evaluation->put_at += values->size;
	}
	held_release(&values->held);
}
