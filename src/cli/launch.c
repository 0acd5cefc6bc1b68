/* probe ... -- COMMAND: runs the command with the shim preloaded. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "report/clock.h"

#define GRACE_NS 2000000000 /* for what the command leaves running */

static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

static volatile pid_t child;
static volatile sig_atomic_t interrupted, hung_up;

struct waiting {
	struct run *run;
	int status;
	uint64_t ended_at, warn_at;
	bool left_running, warned;
};

/* The terminal sends its signals to the command too. One that was sent to us alone is passed on. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)context;
	if (signal != SIGCHLD) {
		/* A daemon outlives a hang-up, which only asks it to read its settings again. */
		hung_up |= signal == SIGHUP;
		interrupted |= signal == SIGHUP ? !child : signal != SIGUSR1 && signal != SIGUSR2;
		if (child && info->si_code <= 0 && info->si_pid != child)
			kill(child, signal);
	}
	run_wake();
	errno = saved_errno;
}

static void handle_signals(void)
{
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, before;

	sigaction(SIGCHLD, &action, NULL);
	for (size_t i = 0; i < COUNT_OF(forwarded); i++)
		if (sigaction(forwarded[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(forwarded[i], &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* After what is there, so that the program's own preloads keep their precedence. */
static bool append_to(const char *variable, const char *value)
{
	const char *before = getenv(variable);
	char *joined;
	bool done;

	if (asprintf(&joined, "%s%s%s", before ? before : "", before && *before ? ":" : "", value) < 0)
		return false;
	done = setenv(variable, joined, 1) == 0;
	free(joined);
	return done;
}

/* LD_PRELOAD is split at spaces, and the library path is not. */
static bool preload(const char *shim)
{
	char directory[PATH_MAX];

	if (!strchr(shim, ' '))
		return append_to("LD_PRELOAD", shim);
	snprintf(directory, sizeof directory, "%.*s", (int)(file_name(shim) - shim - 1), shim);
	return append_to("LD_LIBRARY_PATH", directory) && append_to("LD_PRELOAD", file_name(shim));
}

static bool prepare_environment(const struct run *run, const char *shim, const char *place)
{
	char value[80];

	snprintf(value, sizeof value, "%" PRIx64 ":%s", run->session.shared->token, place);
	return preload(shim) && setenv(SESSION_VARIABLE, value, 1) == 0;
}

/* The command gets the signal mask and dispositions that we were started with. */
static bool start(char **command)
{
	void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	child = fork();
	if (!child) {
		int error;

		signal(SIGCHLD, on_child);
		sigprocmask(SIG_SETMASK, &before, NULL);
		execvp(command[0], command);
		error = errno;
		die("%s: %s", command[0], strerror(error));
		_exit(error == ENOENT ? 127 : 126);
	}
	handle_signals();
	sigdelset(&before, SIGCHLD);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return child > 0;
}

/* A server may run for hours before we could say that a target never matched, so whoever is watching hears now. */
static void warn_of_waiting_targets(struct waiting *waiting)
{
	const struct session *session = &waiting->run->session;
	struct out *notes = &waiting->run->notes;
	char text[STRING_SIZE];

	if (waiting->warned || !child || LOAD(session->shared->state) != SESSION_ATTACHED ||
	    clock_ns() < waiting->warn_at)
		return;
	waiting->warned = true;
	for (size_t i = 0; isatty(STDERR_FILENO) && i < options_spec_count(waiting->run->reporter.options); i++) {
		if (session->shared->targets[i].matched)
			continue;
		out_printf(notes, "probe: still waiting for ");
		out_name(notes, AS_TEXT, session_string(session, session->shared->targets[i].fault, text));
		out_printf(notes, "\n");
	}
	out_flush(notes);
}

/* Orphans come to us, so we know when the last process is gone. */
static bool all_ended(void *context)
{
	struct waiting *waiting = context;
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid == child) {
			child = 0;
			waiting->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
			waiting->ended_at = clock_ns();
			interrupted |= hung_up && waiting->status == 128 + SIGHUP;
		}
	}
	warn_of_waiting_targets(waiting);
	waiting->left_running = pid == 0;
	return !child && (pid < 0 || interrupted ||
			  (!waiting->run->reporter.options->wait && clock_ns() - waiting->ended_at > GRACE_NS));
}

int run_command(const struct options *options)
{
	static struct run run;
	struct waiting waiting = {.run = &run, .warn_at = clock_ns() + GRACE_NS / 2};
	struct geometry geometry = session_geometry();
	int status = check_command(options->command[0]), fd, segment;
	char place[48];
	const char *shim = status ? NULL : find_shim();

	if (!shim || !run_open_output(&run, options))
		return status ? status : FAILURE;
	fd = session_file(geometry);
	segment = fd < 0 ? session_segment(&run.session, geometry) : 0;
	if (segment < 0)
		return die("cannot make shared memory: %s", strerror(-segment));
	if (fd < 0)
		snprintf(place, sizeof place, "%d", segment);
	else
		snprintf(place, sizeof place, "/proc/%d/fd/%d", getpid(), fd);
	if (!run_offer(&run, geometry, fd))
		return FAILURE;
	if (!prepare_environment(&run, shim, place) || !start(options->command))
		return die("cannot start %s: %s", options->command[0], strerror(errno));
	run_follow(&run, all_ended, &waiting);
	run_release(&run);
	if (run.session.shared->state == SESSION_FAILED)
		return run_failure(&run);
	if (run.session.shared->state == SESSION_OFFERED)
		return waiting.status > FAILURE ? waiting.status
						: die("%s ended without having loaded the shim", options->command[0]);
	status = run_finish(&run, waiting.status);
	if (waiting.left_running && !interrupted)
		die("the command left processes running, whose later calls are not shown; --wait waits for them");
	return status;
}
