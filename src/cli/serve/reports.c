#include "cli/serve/reports.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/analysis/late_names.h"
#include "cli/common/screen.h"
#include "cli/processes/mirror.h"
#include "cli/serve/session.h"
#include "report/views/reporter.h"

struct report *reports;

static uint32_t describe_frame(struct stack_frame frame, struct profile *profile)
{
	uint32_t stack;

	pthread_mutex_lock(&session.analysis_lock);
	stack = mirror_describe_frame(frame, profile);
	pthread_mutex_unlock(&session.analysis_lock);
	return stack;
}

static void write_name(uint32_t function)
{
	pthread_mutex_lock(&session.analysis_lock);
	late_names_write(&session.catalog, function);
	pthread_mutex_unlock(&session.analysis_lock);
}

/* What the programs that the first one starts have as standard output may be data. A device takes no suffix. */
static const char *later_path(struct process_id process, char room[PATH_MAX])
{
	const char *path = session.options->output;
	struct stat status;

	if (output_stream(session.options, path) >= 0)
		return path ? "/dev/stderr" : NULL;
	if (stat(path, &status) == 0 && S_ISCHR(status.st_mode))
		return path;
	snprintf(room, PATH_MAX, "%s.%u", path, process.pid);
	return room;
}

static struct report *add_report(struct process_id process, bool is_first)
{
	struct report *report = calloc(1, sizeof *report);
	char room[PATH_MAX];

	if (!report) {
		complain("out of memory");
		return NULL;
	}
	session.catalog.write_name = write_name;
	reporter_start(&report->reporter, &session.catalog, &session.settings);
	report->reporter.describe_frame = describe_frame;
	report->reporter.notes = standard_error();
	output_open(&report->output, session.options, is_first ? session.options->output : later_path(process, room),
		    &report->reporter.out);
	report->process = process;
	report->next = reports;
	reports = report;
	return report;
}

bool reports_start(struct process_id process, bool is_first)
{
	const struct options *options = session.options;

	if (is_first)
		session.first_process = process;
	if (!add_report(process, is_first) || reports->reporter.out.error)
		return false;
	return options->format != FORMAT_PROMETHEUS || !options->interval_ns ||
	       output_stream(options, options->output) >= 0 ||
	       output_replace_each_time(&reports->output, options->output);
}

struct report *report_of(struct process_id process)
{
	struct report *report = reports;

	while (session.settings.each_process && report && !same_process(report->process, process))
		report = report->next;
	return report ? report : add_report(process, false);
}

static void print_on_screen(struct report *report, struct hash_map *totals, struct winsize size)
{
	struct reporter *reporter = &report->reporter;
	struct out screen = reporter->out;

	if (reporter->is_finishing && reporter->is_live)
		out_text(&screen, SCREEN_ERASE_BELOW);
	reporter->is_live = !reporter->is_finishing;
	reporter->started = false;
	reporter->out = (struct out){.columns = size.ws_col};
	reporter_print(reporter, totals);
	(reporter->is_live ? screen_draw_live : screen_print)(&screen, &reporter->out.text, size);
	out_flush(&screen);
	screen.error = screen.error ?: reporter->out.error;
	vec_free(&reporter->out.text);
	reporter->out = screen;
}

void report_print(struct report *report, struct hash_map *totals)
{
	const struct options *options = session.options;
	struct winsize size;

	if (options->format == FORMAT_TEXT && options->subcommand->flags & BIT(FLAG_INTERVAL) &&
	    screen_size(report->output.fd, &size)) {
		print_on_screen(report, totals, size);
		return;
	}
	output_start_draft(&report->output, &report->reporter.out);
	reporter_print(&report->reporter, totals);
	output_publish_draft(&report->output, &report->reporter.out);
}

void report_write(struct report *report, struct hash_map *totals)
{
	bool matched = catalog_matched(&session.catalog);

	if (matched && !report->output.replaced)
		output_begin(&report->output);
	report->reporter.is_finishing = true;
	reporter_end_round(&report->reporter);
	if (matched)
		report_print(report, totals);
	report->reporter.is_finishing = false;
	hash_map_free(totals);
	reporter_print_notes(&report->reporter);
	report->is_written = true;
	if (session.settings.each_process)
		report->reporter.out.error = EPIPE;
}

/* A table is printed whole again, in place of the last. */
void report_resume(struct report *report)
{
	if (!report->is_written)
		return;
	report->is_written = false;
	report->reporter.out.error = 0;
	report->reporter.unprobed.size = 0;
	if (report->reporter.view->is_table && report->output.fd > STDERR_FILENO)
		report->output.holds_old = lseek(report->output.fd, 0, SEEK_SET) == 0;
}

bool report_is_good(const struct report *report)
{
	int error = report->reporter.out.error;

	return catalog_matched(&session.catalog) && !catalog_is_refused(&session.catalog) && (!error || error == EPIPE);
}

void report_free(struct report *report)
{
	struct report **link = &reports;

	while (*link != report)
		link = &(*link)->next;
	*link = report->next;
	output_close(&report->output);
	reporter_free(&report->reporter);
	free(report);
}
