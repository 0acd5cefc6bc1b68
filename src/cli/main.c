#include <errno.h>
#include <fcntl.h>
#include <probe.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/attach.h"
#include "cli/common/note.h"
#include "cli/help.h"
#include "cli/launch.h"
#include "cli/list.h"
#include "cli/report.h"
#include "cli/serve/results.h"
#include "cli/shim_helper.h"
#include "query/complaint.h"
#include "query/option_parser.h"
#include "session/handover.h"

static bool flush_stdout(int *status)
{
	if (fflush(stdout) || ferror(stdout))
		return complain("cannot write: %s", strerror(errno));
	*status = 0;
	return true;
}

/* Our files must not become standard streams. The command still finds those closed that we did. */
static void fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

static bool is_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static bool run(char **words, struct options *options, int *status)
{
	if (!*words)
		return complain("no subcommand is given; see probe --help");
	if (strcmp(*words, "--version") == 0) {
		printf("probe %s\n", probe_version());
		return flush_stdout(status);
	}
	if (!is_help(*words) && !options_parse(words, options))
		return false;
	if (is_help(*words) || options->help) {
		if (is_help(*words))
			print_help();
		else
			print_subcommand_help(options->subcommand);
		return flush_stdout(status);
	}
	if (options->subcommand->operands == TAKES_RECORDING)
		return run_report(options, status);
	if (options->pids.size)
		return run_on_processes(options, status);
	if (options->command)
		return run_command(options, status);
	if (options->subcommand->only_plans)
		return run_list(options, status);
	return complain("%s needs something to probe: -- COMMAND, or -p PID", options->subcommand->name);
}

int main(int argc, char **argv)
{
	static struct options options; /* other threads use it to the end */
	int status = FAILURE;

	fill_standard_descriptors();
	if (argc > 1 && strcmp(argv[1], SHIM_HELPER_WORD) == 0)
		return run_shim_helper(argv + 2);
	if (!run(argv + MIN(argc, 1), &options, &status))
		note("%s", last_complaint());
	results_discard();
	return status;
}
