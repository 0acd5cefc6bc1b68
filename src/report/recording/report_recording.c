#include "report/recording/report_recording.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/doubts.h"
#include "formats/unprobed.h"
#include "query/exclude.h"
#include "report/recording/call_paths.h"
#include "report/recording/call_table.h"
#include "report/recording/chrome_trace.h"

static const struct reading_format *format_of(enum format format)
{
	if (format == FORMAT_TABLE || format == FORMAT_JSON)
		return &call_table_format;
	return format == FORMAT_CHROME ? &chrome_trace_format : &call_paths_format;
}

/* Rounded up. */
static uint64_t to_ticks(const struct reading *reading, uint64_t ns)
{
	double ticks = MIN((double)ns / reading->recording.ns_per_tick, 1e19);

	return (uint64_t)ticks + ((double)(uint64_t)ticks < ticks);
}

/* A recording has the names of its modules, and not their paths. */
static bool excludes(void *context, const struct recorded_function *function)
{
	struct reading *reading = context;
	struct probe_site site = {.module_address = function->address,
				  .module = function->module,
				  .path = function->module,
				  .name = function->name};
	bool *is_used = reading->excludes_used.data, any = false;

	VEC_EACH(&reading->options->excludes, const struct target, target) {
		if (target_excludes(target, &site))
			*is_used = any = true;
		is_used++;
	}
	return any;
}

static void begin_note(struct reading *reading, const char *subject)
{
	out_text(&reading->notes, "probe: ");
	out_name(&reading->notes, AS_TEXT, subject);
}

static void note_state_of_file(struct reading *reading, FILE *file)
{
	const struct recording *recording = &reading->recording;

	if (!recording->complete) {
		begin_note(reading, reading->options->file);
		out_printf(&reading->notes,
			   " is cut off or damaged after byte %" PRIu64 "; this is what it holds up to there\n",
			   recording->bytes_read);
	} else if (getc(file) != EOF) {
		begin_note(reading, reading->options->file);
		out_text(&reading->notes, " goes on past the end of its recording, and the rest is not shown\n");
	}
	if (recording->forgotten_calls) {
		begin_note(reading, reading->options->file);
		out_printf(&reading->notes,
			   " holds only the newest events; %" PRIu64
			   " call%s ended earlier, and those that were open count from there\n",
			   recording->forgotten_calls, plural(recording->forgotten_calls));
	}
}

static void note_empty_range(struct reading *reading)
{
	const struct call_builder *builder = &reading->recording.replay.builder;

	if (!builder->ended || builder->last_end >= builder->selection.since)
		return;
	out_text(&reading->notes, "probe: --since lies past the recording's last call, which ended at ");
	out_duration(&reading->notes, 0, (double)builder->last_end * reading->recording.ns_per_tick);
	out_text(&reading->notes, "\n");
}

static void note_omissions(struct reading *reading)
{
	const struct recording *recording = &reading->recording;
	const bool *is_used = reading->excludes_used.data;

	VEC_EACH(&reading->options->excludes, const struct target, target) {
		if (*is_used++)
			continue;
		begin_note(reading, "--exclude ");
		out_name(&reading->notes, AS_TEXT, target->text);
		out_text(&reading->notes, " matches no function of the recording\n");
	}
	if (recording->missed || recording->dropped)
		out_printf(&reading->notes,
			   "probe: while recording, %" PRIu64 " hits were missed and %" PRIu64 " events dropped\n",
			   recording->missed, recording->dropped);
	if (recording->replay.builder.unseen_switches)
		out_printf(&reading->notes,
			   "probe: coroutines switched stacks unseen at least %" PRIu64
			   " times, so some calls may be shown under the wrong caller\n",
			   recording->replay.builder.unseen_switches);
	doubts_text(&recording->doubts, &reading->notes, "--format json");
	unprobed_text(&recording->unprobed, &reading->notes);
}

void report_recording(struct reading *reading, FILE *file)
{
	const struct options *options = reading->options;
	const struct reading_format *format = format_of(options->format);
	struct call_builder *builder = &reading->recording.replay.builder;

	reading->state = calloc(1, format->state_size);
	if (!reading->state || !vec_grow(&reading->excludes_used, VEC_COUNT(&options->excludes, struct target))) {
		reading->out.error = ENOMEM;
		return;
	}
	builder->visitors = format->visitors;
	builder->context = reading;
	builder->selection =
		(struct call_selection){to_ticks(reading, options->least_ns), to_ticks(reading, options->since_ns),
					to_ticks(reading, options->before_ns)};
	reading->recording.excludes = excludes;
	if (format->begin)
		format->begin(reading);
	if (!reading->out.error)
		recording_read(file, &reading->recording);
	format->finish(reading);
	note_state_of_file(reading, file);
	note_empty_range(reading);
	note_omissions(reading);
}

void reading_free(struct reading *reading)
{
	struct vec *vecs[] = {&reading->out.text, &reading->notes.text, &reading->excludes_used, &reading->value_room,
			      &reading->open_calls.text};

	for (size_t i = 0; i < COUNT_OF(vecs); i++)
		vec_free(vecs[i]);
	hash_map_free(&reading->name_uses);
	recording_free(&reading->recording);
	free(reading->state);
}
