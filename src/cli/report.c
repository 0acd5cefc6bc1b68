#include "cli/report.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/output.h"
#include "query/complaint.h"
#include "report/recording/report_recording.h"
#include "session/clock.h"

#define PROGRESS_EVERY_NS (200 * MILLISECOND)

/* A pipe has no size to go by. */
static void show_progress(FILE *file, uint64_t bytes_read, bool is_done)
{
	static uint64_t due;
	static bool is_shown;
	uint64_t now = clock_ns();
	struct stat status;

	if (is_done && is_shown)
		fputs("\033[K", stderr);
	if (is_done || now < due)
		return;
	is_shown = due;
	due = now + PROGRESS_EVERY_NS;
	if (is_shown && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) && status.st_size)
		fprintf(stderr, "\rprobe: reading, %" PRIu64 "%%\r", MIN(bytes_read * 100 / status.st_size, 100));
	else if (is_shown)
		fprintf(stderr, "\rprobe: reading, %" PRIu64 " MB\r", bytes_read >> 20);
}

static bool report_on(FILE *file, struct reading *reading, struct output *output)
{
	const struct options *options = reading->options;

	if (!recording_read_header(file, &reading->recording))
		return complain("%s: %s", options->file, last_complaint());
	if (options->output && same_file(descriptor_id(fileno(file)), file_id(options->output)))
		return complain("%s: the report would overwrite its recording", options->output);
	if (!output_open(output, options, options->output, &reading->out))
		return false;
	if (options->format == FORMAT_PPROF && isatty(output->fd))
		return complain("a pprof profile is no text for a terminal; give -o FILE");
	output_begin(output);
	reading->recording.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	report_recording(reading, file);
	out_flush(&reading->out);
	out_flush(&reading->notes);
	return !reading->out.error || complain("cannot write the report: %s", strerror(reading->out.error));
}

bool run_report(const struct options *options, int *status)
{
	FILE *file = strcmp(options->file, "-") == 0 ? stdin : fopen(options->file, "re");
	struct reading reading = {.options = options, .notes = standard_error()};
	struct output output = {.fd = -1};
	bool done;

	if (!file)
		return complain("%s: %s", options->file, strerror(errno));
	done = report_on(file, &reading, &output);
	fclose(file);
	output_close(&output);
	reading_free(&reading);
	*status = done ? 0 : FAILURE;
	return done;
}
