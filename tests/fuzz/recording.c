/*
 * Recordings. Every call that is entered must be left, and must last as long as its children. Each format must get
 * through one, and a flight recorder must account for all the calls in its events.
 */
#include <stdlib.h>

#include "formats/recording/flight_recorder.h"
#include "formats/recording/recording.h"
#include "fuzz.h"
#include "report/recording/report_recording.h"

static long open_calls;

static void entered(void *recording, struct recorded_call *call, const struct recorded_call *parent)
{
	open_calls += recording_function(recording, call->function)->name != NULL;
}

static void left(void *recording, struct recorded_thread *thread, const struct recorded_call *call, uint64_t ticks)
{
	open_calls -= ticks >= call->children;
}

static void check_calls(FILE *file)
{
	struct recording recording = {
		.replay.builder = {{entered, left, .needs_nesting = true, .needs_values = true}, &recording}};

	if (recording_read_header(file, &recording))
		recording_read(file, &recording);
	recording_free(&recording);
	if (open_calls)
		abort();
}

static void report(FILE *file, uint8_t choice)
{
	static const enum format formats[] = {FORMAT_TREE, FORMAT_TABLE,  FORMAT_JSON,	FORMAT_FOLDED,
					      FORMAT_SVG,  FORMAT_CHROME, FORMAT_PPROF, FORMAT_CHROME};
	struct options options = {.format = formats[choice % COUNT_OF(formats)], .file = "file", .top = 3};
	struct reading reading = {.options = &options};

	options.top_given = choice & 8;
	options.least_ns = choice & 16 ? 20 : 0;
	options.since_ns = choice & 32 ? 50 : 0;
	options.before_ns = choice & 64 ? 5000 : 0;
	if (recording_read_header(file, &reading.recording))
		report_recording(&reading, file);
	reading_free(&reading);
}

struct replaying {
	struct replay replay;
	struct recorded_lane lane;
};

static void replay_kept(void *context, uint32_t lane, const uint8_t *events, size_t size)
{
	struct replaying *kept = context;

	if (!lane_take_events(&kept->replay, &kept->lane, events, events + size))
		abort();
}

static uint64_t count_calls(struct replaying *replaying)
{
	lane_end_thread(&replaying->replay, &replaying->lane);
	builder_free(&replaying->replay.builder);
	return replaying->replay.builder.ended;
}

/* The bytes are taken as a lane's events, up to the first that is none. The recorder gets the others too, later. */
static void fly(const uint8_t *data, size_t size, uint8_t limit)
{
	struct flight_recorder recorder = {.limit = limit};
	struct replaying all = {0}, kept = {0};
	const uint8_t *sound = data;
	uint64_t numbers[3];

	for (const uint8_t *at = data;
	     record_event_read(&at, data + size, numbers) && lane_take_events(&all.replay, &all.lane, sound, at);)
		sound = at;
	flight_take(&recorder, 0, data, sound - data);
	flight_trim(&recorder);
	if (recorder.kept > limit || !flight_give(&recorder, replay_kept, &kept) ||
	    count_calls(&kept) + recorder.forgotten.builder.ended != count_calls(&all))
		abort();
	flight_take(&recorder, 1, data, size);
	flight_end_lane(&recorder, 0);
	flight_trim(&recorder);
	flight_take(&recorder, 2, sound, data + size - sound);
	flight_trim(&recorder);
	flight_free(&recorder);
}

/* The last byte, which a recording can spare, makes the choices. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;

	if (!file)
		return 0;
	check_calls(file);
	rewind(file);
	report(file, data[size - 1]);
	fclose(file);
	fly(data, size, data[size - 1]);
	return 0;
}
