#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"

int die(const char *format, ...)
{
	va_list args;

	fputs("probe: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	return FAILURE;
}

static int flush_stdout(void)
{
	return fflush(stdout) || ferror(stdout) ? die("cannot write: %s", strerror(errno)) : 0;
}

/* Our files must not become standard streams. The command still finds those closed that we did. */
static void fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

static int run(const struct options *options)
{
	if (options->help) {
		print_help();
		return flush_stdout();
	}
	if (options->mode == REPORT)
		return run_report(options);
	if (options->pid)
		return run_on_process(options);
	if (options->command)
		return run_command(options);
	if (options->mode == LIST)
		return run_list(options);
	return die("%s needs something to probe: -- COMMAND, or -p PID", mode_names[options->mode]);
}

int main(int argc, char **argv)
{
	struct complaint complaint;
	struct options options;
	int status;

	fill_standard_descriptors();
	if (argc < 2)
		return die("no subcommand is given; see probe --help");
	if (strcmp(argv[1], "--version") == 0) {
		puts("probe " VERSION);
		return flush_stdout();
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
		return run(&(struct options){.help = true});
	status = options_parse(argv + 1, &options, &complaint) ? run(&options) : die("%s", complaint.text);
	drop_unused_output();
	options_free(&options);
	return status;
}
