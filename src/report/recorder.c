/* Writes a recording, in the format that docs/recording.md fixes. */
#include <endian.h>

#include "report/events.h"
#include "report/reporter.h"

static void put_32(struct out *out, uint32_t value)
{
	out_bytes(out, &(uint32_t){htole32(value)}, sizeof value);
}

static void put_64(struct out *out, uint64_t value)
{
	out_bytes(out, &(uint64_t){htole64(value)}, sizeof value);
}

static void begin_block(struct reporter *reporter, enum block_type type, size_t size)
{
	if (!reporter->started) {
		out_bytes(&reporter->out, RECORDING_MAGIC, 8);
		put_32(&reporter->out, RECORDING_VERSION);
		put_32(&reporter->out, sizeof(struct recording_header));
		put_64(&reporter->out, (uint64_t)(reporter->session->ns_per_tick * 1e6 + 0.5));
		reporter->started = true;
	}
	put_32(&reporter->out, type);
	put_32(&reporter->out, size);
}

/* Before any event that names them, so that a recording can be read up to wherever it was cut. */
static void put_new_functions(struct reporter *reporter)
{
	const struct session *session = reporter->session;
	size_t count = session_function_count(session);
	char module[STRING_SIZE], name[STRING_SIZE], *written, *next;

	if (count > reporter->written.size && !vec_grow(&reporter->written, count - reporter->written.size))
		return;
	written = reporter->written.data;
	for (size_t i = 0; i < count && (next = memchr(written + i, false, count - i)); i++) {
		const struct shared_function *function = &session->shared->functions[i = next - written];

		if (!LOAD(function->name))
			continue;
		written[i] = true;
		session_string(session, function->module, module);
		session_string(session, function->name, name);
		begin_block(reporter, BLOCK_FUNCTION, 12 + strlen(module) + 1 + strlen(name) + 1);
		put_32(&reporter->out, i);
		put_64(&reporter->out, function->address);
		out_bytes(&reporter->out, module, strlen(module) + 1);
		out_bytes(&reporter->out, name, strlen(name) + 1);
	}
}

void recorder_take(struct reporter *reporter, size_t lane)
{
	const uint8_t *at = reporter->taken.data, *end = at + reporter->taken.size;
	uint64_t numbers[3];

	put_new_functions(reporter);
	begin_block(reporter, BLOCK_EVENTS, 4 + reporter->taken.size);
	put_32(&reporter->out, lane);
	out_flush(&reporter->out);
	out_write(&reporter->out, at, reporter->taken.size);
	while (reporter->out.error && record_event_read(&at, end, numbers))
		reporter->lost++;
}

void recorder_finish(struct reporter *reporter)
{
	begin_block(reporter, BLOCK_END, 16);
	put_64(&reporter->out, reporter->session->shared->missed);
	put_64(&reporter->out, reporter->session->shared->dropped + reporter->lost);
}
