#include "report/views/record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/doubts.h"
#include "formats/recording/recorded_columns.h"
#include "formats/recording/recording.h"
#include "formats/unprobed.h"
#include "report/omissions.h"
#include "session/clock.h"

#define SAVE_EVERY_NS SECOND
#define SAVE_SHARE 50 /* saving a flight recorder takes at most one part in so many of the time */

static void put_32(struct out *out, uint32_t value)
{
	out_bytes(out, &value, sizeof value);
}

static void put_64(struct out *out, uint64_t value)
{
	out_bytes(out, &value, sizeof value);
}

static void put_string(struct out *out, const char *text)
{
	out_bytes(out, text, strlen(text) + 1);
}

static void begin_block(struct reporter *reporter, enum block_type type, size_t size)
{
	if (!reporter->started) {
		out_bytes(&reporter->out, RECORDING_MAGIC, 8);
		put_32(&reporter->out, RECORDING_VERSION);
		put_32(&reporter->out, sizeof(struct recording_header));
		put_64(&reporter->out, (uint64_t)(reporter->settings->ns_per_tick * 1e6 + 0.5));
		reporter->started = true;
	}
	put_32(&reporter->out, type);
	put_32(&reporter->out, size);
}

static void put_function(struct reporter *reporter, uint32_t index)
{
	const struct listed_function *function = &reporter->catalog->functions[index];
	const char *aliases = LOAD(function->aliases) ?: "";

	begin_block(reporter, BLOCK_FUNCTION,
		    12 + strlen(function->module) + 1 + strlen(function->name) + 1 + strlen(aliases) + 1);
	put_32(&reporter->out, index);
	put_64(&reporter->out, function->address);
	put_string(&reporter->out, function->module);
	put_string(&reporter->out, function->name);
	put_string(&reporter->out, aliases);
}

static void put_columns(struct reporter *reporter, uint32_t number, const struct compiled *compiled)
{
	struct out block = {0};

	columns_write(&block, number, compiled);
	begin_block(reporter, BLOCK_COLUMNS, block.text.size);
	out_bytes(&reporter->out, block.text.data, block.text.size);
	reporter->out.error = reporter->out.error ?: block.error;
	vec_free(&block.text);
}

/* A filter that decides at the return lets a call's entry be written only then. */
static void put_new_questions(struct reporter *reporter)
{
	struct recorder *recorder = &reporter->recorder;
	const struct compiled *compiled;

	while ((compiled = catalog_question(reporter->catalog, recorder->questions_written + 1))) {
		recorder->questions_written++;
		if (compiled->question->decides_at_return)
			begin_block(reporter, BLOCK_LATE_ENTRIES, 0);
		if (compiled->column_count)
			put_columns(reporter, recorder->questions_written, compiled);
	}
}

static void put_events(struct reporter *reporter, uint32_t lane, const uint8_t *events, size_t size)
{
	const uint8_t *end = events + size;
	uint64_t numbers[3];

	put_new_questions(reporter);
	begin_block(reporter, lane < RECORDING_FIRST_LANES ? BLOCK_EVENTS : BLOCK_MORE_EVENTS, 4 + size);
	put_32(&reporter->out, lane);
	out_flush(&reporter->out);
	out_write(&reporter->out, events, size);
	while (reporter->out.error && record_event_read(&events, end, numbers))
		reporter->dropped += numbers[0] != RECORD_NAME && numbers[0] != RECORD_VALUES;
}

/* The numbers of lanes that have ended are used again, so that they stay small. */
static uint32_t open_lane(void *reporter)
{
	struct recorder *recorder = &((struct reporter *)reporter)->recorder;
	struct vec *spares = &recorder->spare_lanes;

	if (!spares->size)
		return recorder->lanes_numbered++;
	spares->size -= sizeof(uint32_t);
	return *VEC_AT(spares, uint32_t, VEC_COUNT(spares, uint32_t));
}

/* Functions come before any event that names them, so that a recording can be read up to wherever it was cut. */
static void put_in_lane(void *context, uint32_t lane, const uint8_t *events, size_t size)
{
	struct reporter *reporter = context;
	struct recorder *recorder = &reporter->recorder;

	if (reporter->options->last_bytes) {
		flight_take(&recorder->flight, lane, events, size);
		return;
	}
	while (recorder->functions_written < LOAD(reporter->catalog->function_count))
		put_function(reporter, recorder->functions_written++);
	put_events(reporter, lane, events, size);
}

static void close_lane(void *context, uint32_t lane)
{
	struct reporter *reporter = context;

	if (reporter->options->last_bytes)
		flight_end_lane(&reporter->recorder.flight, lane);
	vec_append(&reporter->recorder.spare_lanes, &lane, sizeof lane);
}

static void take(struct reporter *reporter, struct lane_reader *reader)
{
	reader->position.pid = reader->owner.pid;
	if (LOAD(reporter->catalog->has_go_sites))
		goroutine_lanes_take(&reporter->recorder.goroutines, &reader->position, reader->channel->inode,
				     &reporter->taken);
	if (!reporter->taken.size)
		return;
	if (!reader->recorded_as)
		reader->recorded_as = open_lane(reporter) + 1;
	put_in_lane(reporter, reader->recorded_as - 1, reporter->taken.data, reporter->taken.size);
}

static void end_lane(struct reporter *reporter, struct lane_reader *reader)
{
	if (reader->recorded_as)
		close_lane(reporter, reader->recorded_as - 1);
	reader->recorded_as = 0;
}

static void put_goroutines(struct reporter *reporter, bool is_last)
{
	struct goroutine_lanes *goroutines = &reporter->recorder.goroutines;

	for (uint32_t i = 1; goroutines->pieces.size && catalog_question(reporter->catalog, i); i++)
		goroutines->has_late_entries |= catalog_question(reporter->catalog, i)->question->decides_at_return;
	goroutine_lanes_give(goroutines, is_last, &(struct lane_supply){open_lane, put_in_lane, close_lane, reporter});
	if (goroutines->failed)
		reporter->out.error = ENOMEM;
}

struct flight_writing {
	struct reporter *reporter;
	struct hash_map is_written; /* by function, plus 1 */
};

/* A flight recording names only the functions that it has events of, or their names could outweigh those. */
static void put_kept_events(void *context, uint32_t lane, const uint8_t *events, size_t size)
{
	struct flight_writing *writing = context;
	struct reporter *reporter = writing->reporter;
	uint64_t numbers[3], *is_written;

	for (const uint8_t *at = events; record_event_read(&at, events + size, numbers);) {
		uint64_t function = numbers[0] == RECORD_MARK ? numbers[1] : numbers[0] >> 2;

		if (((numbers[0] & 3) == RECORD_THREAD && numbers[0] != RECORD_MARK) ||
		    function >= LOAD(reporter->catalog->function_count))
			continue;
		is_written = hash_map_put(&writing->is_written, function + 1);
		if (!is_written)
			reporter->out.error = ENOMEM;
		else if (!(*is_written)++)
			put_function(reporter, function);
	}
	put_events(reporter, lane, events, size);
}

/* It takes the place of what was saved before. */
static void put_flight(struct reporter *reporter)
{
	struct recorder *recorder = &reporter->recorder;
	struct flight_writing writing = {reporter};
	struct out *out = &reporter->out;

	if (recorder->bytes_saved && !out->error) {
		int fd = out->descriptor(out->context);

		out->error = lseek(fd, 0, SEEK_SET) || ftruncate(fd, 0) ? errno : 0;
		reporter->started = false;
		recorder->questions_written = 0;
	}
	begin_block(reporter, BLOCK_FORGOTTEN, 8);
	put_64(out, recorder->flight.forgotten.builder.ended);
	if (!flight_give(&recorder->flight, put_kept_events, &writing))
		out->error = ENOMEM;
	hash_map_free(&writing.is_written);
}

static void put_doubts(struct reporter *reporter)
{
	struct vec doubts = omissions_doubts(reporter, &reporter->out);

	VEC_EACH(&doubts, const struct doubted, entry) {
		begin_block(reporter, BLOCK_DOUBT,
			    strlen(entry->module) + 1 + strlen(entry->name) + 1 + strlen(entry->reason) + 1);
		put_string(&reporter->out, entry->module);
		put_string(&reporter->out, entry->name);
		put_string(&reporter->out, entry->reason);
	}
	vec_free(&doubts);
}

/* A stream that we were given may have other writers, and older contents. */
static bool can_be_rewritten(struct out *out)
{
	int fd = out->descriptor && !out->error ? out->descriptor(out->context) : -1;
	struct stat status;

	return fd > STDERR_FILENO && fcntl(fd, F_GETFD) == FD_CLOEXEC && fstat(fd, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

/* A flight recorder is saved now and then, in case `probe` is killed with the program. */
static void end_round(struct reporter *reporter)
{
	struct recorder *recorder = &reporter->recorder;
	uint64_t now = clock_ns();

	put_goroutines(reporter, false);
	if (!reporter->options->last_bytes)
		return;
	recorder->flight.limit = reporter->options->last_bytes;
	flight_trim(&recorder->flight);
	if (!recorder->save_at)
		recorder->save_at = now + SAVE_EVERY_NS / 4;
	if (now < recorder->save_at || recorder->flight.taken == recorder->bytes_saved)
		return;
	if (can_be_rewritten(&reporter->out)) {
		put_flight(reporter);
		put_doubts(reporter);
		out_flush(&reporter->out);
		recorder->bytes_saved = recorder->flight.taken;
	}
	recorder->save_at = now + MAX(SAVE_EVERY_NS, SAVE_SHARE * (clock_ns() - now));
}

static void finish(struct reporter *reporter, const struct hash_map *totals)
{
	(void)totals;
	put_goroutines(reporter, true);
	if (reporter->options->last_bytes) {
		reporter->recorder.flight.limit = reporter->options->last_bytes;
		if (LOAD(reporter->catalog->has_go_sites))
			flight_trim(&reporter->recorder.flight);
		put_flight(reporter);
		reporter->dropped += reporter->recorder.flight.forgotten.builder.dropped;
		reporter->recorder.bytes_saved = reporter->recorder.flight.taken;
	}
	VEC_EACH(&reporter->unprobed, const struct unprobed, entry) {
		begin_block(reporter, entry->is_whole ? BLOCK_HAZARD : BLOCK_UNPROBED,
			    4 + strlen(entry->program) + 1 + strlen(entry->reason) + 1);
		put_32(&reporter->out, entry->pid);
		put_string(&reporter->out, entry->program);
		put_string(&reporter->out, entry->reason);
	}
	put_doubts(reporter);
	begin_block(reporter, BLOCK_END, 16);
	put_64(&reporter->out, reporter->missed);
	put_64(&reporter->out, reporter->dropped);
}

const struct view record_view = {
	.take = take,
	.end_lane = end_lane,
	.end_round = end_round,
	.print = finish,
	.lists_skipped = "latency --format json",
};
