#include "agent/methods/record_extras.h"

#include "agent/collect/held.h"
#include "agent/collect/identity.h"
#include "session/record_events.h"

#define SIZE_BYTES 3 /* the size of the values is written last, so it has a fixed width */
#define NAME_REFUSED UINT32_MAX

_Static_assert(RING_BYTES_MAX <= 1 << 7 * SIZE_BYTES, "whatever fits a ring has such a size");

struct kept_values {
	struct held held;
	size_t size;
	char bytes[];
};

/* It takes no more room than the struct put_value and its text did. Returns the offset after it. */
static size_t write_value(struct writer *writer, size_t offset, const struct put_value *value)
{
	char head[RECORD_EVENT_MAX];
	size_t size = record_number_write(head, value->column * 8 + (value->is_text ? RECORDED_TEXT : 0) +
							(value->status == PUT_CUT ? RECORDED_CUT : 0) +
							(value->status == PUT_BAD ? RECORDED_BAD : 0));

	size += record_number_write(head + size, zigzag(value->bits));
	if (value->is_text)
		size += record_number_write(head + size, value->size);
	ring_write(writer, offset, head, size);
	if (!value->is_text)
		return offset + size;
	ring_write(writer, offset + size, value + 1, value->size);
	return offset + size + value->size;
}

void record_values(struct writer *writer, const struct point *point, struct put_values values)
{
	char head[RECORD_EVENT_MAX];
	size_t size_at = record_event_write(head, RECORD_VALUES, point->question_index, 0) - 1;
	size_t start = size_at + SIZE_BYTES, end = start;

	for (size_t at = 0; at < values.size;) {
		const struct put_value *value = (const struct put_value *)(values.bytes + at);

		end = write_value(writer, end, value);
		at += sizeof *value + align_up(value->size, sizeof(uint64_t));
	}
	for (size_t i = 0; i < SIZE_BYTES; i++)
		head[size_at + i] = (char)(((end - start) >> 7 * i & 0x7f) | (i + 1 < SIZE_BYTES ? 0x80 : 0));
	ring_write(writer, 0, head, start);
	ring_publish(writer, end);
}

void record_thread_name(struct writer *writer)
{
	const char *name = writer->recorded_name == NAME_REFUSED ? NULL : thread_name(writer);
	uint32_t version = name ? writer->name_version >> 32 : NAME_REFUSED;
	char event[RECORD_EVENT_MAX];
	size_t size, length = 0;

	if (name && version != writer->recorded_name) {
		while (length < RECORD_NAME_MAX && name[length])
			length++;
		size = record_event_write(event, RECORD_NAME, 0, length);
		memcpy(event + size, name, length);
		ring_put(writer, event, size + length);
	}
	writer->recorded_name = version;
}

static struct kept_values **place_of(const struct passed_call *call)
{
	return call->data;
}

void keep_entry_values(const struct passed_call *call)
{
	bool waits = call->values_size && call->point->question->decides_at_return;
	struct kept_values *kept = waits ? held_take(call->point->collector, sizeof *kept + call->values_size) : NULL;

	*place_of(call) = kept;
	if (kept) {
		kept->size = call->values_size;
		memcpy(kept->bytes, call->values, call->values_size);
	}
}

struct put_values entry_values(const struct passed_call *call)
{
	const struct kept_values *kept;

	if (!call->point->question->decides_at_return)
		return (struct put_values){call->values, call->values_size};
	kept = *place_of(call);
	return kept ? (struct put_values){kept->bytes, kept->size} : (struct put_values){0};
}

void release_entry_values(const struct passed_call *call)
{
	struct kept_values *kept = *place_of(call);

	if (!kept)
		return;
	*place_of(call) = NULL;
	held_release(&kept->held);
}
