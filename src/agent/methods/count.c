#include "agent/methods/count.h"

#include "agent/collect/writer.h"

uint64_t *count_table(void *data)
{
	const struct collector_segment *segment = data;
	struct collector *collector = segment->collector;
	struct point first = {collector, .segment = segment - collector->segments, .writer = collector->index};
	const struct writer *writer = writer_of(&first);

	return writer ? table_entry(writer, &first, sizeof(uint64_t)) : NULL;
}

static void take(const struct passed_call *call)
{
	uint64_t *count = table_entry(call->writer, call->point, sizeof *count);

	if (count)
		++*count;
}

const struct method count_method = {.counts_in_detour = true, .take = take};
