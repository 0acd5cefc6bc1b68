#include "cli/shim_helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/common/note.h"
#include "cli/common/threads.h"
#include "cli/serve/follow.h"
#include "cli/serve/own_sandbox.h"
#include "cli/serve/reports.h"
#include "cli/serve/results.h"
#include "cli/serve/server.h"
#include "query/option_parser.h"
#include "query/words.h"
#include "session/handover.h"
#include "session/process_id.h"

static bool read_words(const char *words, struct options *options)
{
	static struct vec text, list;

	if (!vec_append(&text, words, strlen(words) + 1))
		return complain("out of memory");
	if (!words_split(text.data, &list) || !options_parse(list.data, options))
		return false;
	if (options->subcommand->operands == TAKES_RECORDING || options->command || options->pids.size ||
	    options->interval_ns || options->duration_ns || options->calls || options->wait_given || options->help)
		return complain("report, a command, -p, -d, -i, -n, --wait and --help are for the probe command only");
	return true;
}

/* Whoever reads a pipe of the program's waits for every holder of it, so we keep only what we write to. */
static void let_go_of_inheritance(const int *kept, size_t count)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC), highest = STDERR_FILENO;
	sigset_t none;

	dup2(null, STDIN_FILENO);
	if (reports->output.fd != STDOUT_FILENO)
		dup2(null, STDOUT_FILENO);
	for (size_t i = 0; i < count; i++)
		highest = MAX(highest, kept[i]);
	for (int fd = STDERR_FILENO + 1; fd < highest; fd++) {
		size_t i = 0;

		while (i < count && kept[i] != fd)
			i++;
		if (i == count)
			close(fd);
	}
	closefrom(highest + 1);
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* After a crash nothing waits for the report, so it is written as soon as can be. */
static void *watch_first_process(void *context)
{
	struct pollfd handle = {(int)syscall(SYS_pidfd_open, process_locate(*(struct process_id *)context), 0), POLLIN,
				0};

	if (handle.fd >= 0 && poll(&handle, 1, -1) > 0)
		follow_notice_ending();
	return NULL;
}

static bool start(int socket, const char *agent, const char *words)
{
	static struct options options;
	static struct shim_start start;
	struct serving serving = {.name = ""};
	char path[64];

	session.words = words;
	session.agent = strchr(agent, '/') && !starts_with(agent, "/proc/") ? realpath(agent, NULL) : NULL;
	if (read(socket, &start, sizeof start) != sizeof start)
		return complain("%s is for the shim's own use", SHIM_HELPER_WORD);
	if (!read_words(words, &options) || !session_start(&options, start.token) ||
	    !reports_start(start.process, start.place != SHIM_IN_LATER_PROCESS))
		return false;
	if (start.place == SHIM_IN_FIRST_PROCESS && options.mode == MODE_TRACE)
		output_append(&reports->output);
	serving.is_first = start.place == SHIM_IN_FIRST_PROGRAM;
	snprintf(path, sizeof path, "/proc/self/fd/%d", start.channel_fd);
	if (!session_make_channel(&serving.channel, path, getpid(), serving.is_first))
		return false;
	own_sandbox_describe(&serving.channel);
	let_go_of_inheritance((int[]){socket, serving.channel.fd, reports->output.fd}, 3);
	follow_prepare();
	serving.starter = start.process;
	session.start = serving.is_first ? START_AWAITED : START_DONE;
	return serve(&serving) && start_thread(watch_first_process, &start.process) &&
	       (write(socket, &serving.channel.segment, sizeof serving.channel.segment) > 0 ||
		complain("the program is gone"));
}

static bool is_over(void *unused)
{
	(void)unused;
	return !LOAD(session.programs) || LOAD(session.start) == START_FAILED;
}

int run_shim_helper(char **words)
{
	int socket = words[0] && words[1] && words[2] ? (int)strtol(words[0], NULL, 10) : -1;

	if (!start(socket, socket < 0 ? "" : words[1], socket < 0 ? "" : words[2])) {
		note("PROBE: %s", last_complaint());
		results_discard();
		return FAILURE;
	}
	close(socket);
	follow(is_over, NULL);
	/* The program leaves at once after a failure, and has been told of it. */
	if (LOAD(session.start) != START_FAILED)
		results_finish();
	results_discard();
	return 0;
}
