#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/common/check_program.h"
#include "cli/common/group_signals.h"
#include "cli/common/note.h"
#include "cli/inject/descendants.h"
#include "cli/inject/detach.h"
#include "cli/serve/follow.h"
#include "cli/serve/next_channel.h"
#include "cli/serve/own_sandbox.h"
#include "cli/serve/plant.h"
#include "cli/serve/reports.h"
#include "cli/serve/results.h"
#include "cli/serve/server.h"
#include "session/clock.h"
#include "session/handover.h"

#define NOTE_AFTER_NS (2 * SECOND)
#define FREE_DESCRIPTORS_MIN 11 /* for the output, two programs, and the files that an answer reads */
#define UNSEEN_FILTER \
	"it died of SIGSYS; if generated code set a seccomp filter, the forbidden call may have been the agent's"

static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

static volatile pid_t child;
static volatile sig_atomic_t interrupted, hung_up;

struct waiting {
	int status;
	uint64_t ended_at, deadline;
	bool left_running, has_said_so, is_reported;
	struct vec inherited; /* of pid_t: children that we had from before exec(), as for the shell's >(cat) */
};

/* The terminal sends its signals to the command too, and so does whoever signals our group. Others are passed on. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)context;
	if (signal != SIGCHLD) {
		bool command_has_it = child && signal_went_to_group(info) && getpgid(child) == getpgrp();

		/* A daemon outlives a hang-up, which only asks it to read its settings again. */
		hung_up |= signal == SIGHUP;
		interrupted |= signal == SIGHUP ? !child : signal != SIGUSR1 && signal != SIGUSR2;
		if (child && !command_has_it && info->si_code <= 0 && info->si_pid != child)
			kill(child, signal);
	}
	session_wake();
	errno = saved_errno;
}

static void handle_signals(void)
{
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, before;

	sigfillset(&action.sa_mask);
	sigaction(SIGCHLD, &action, NULL);
	for (size_t i = 0; i < COUNT_OF(forwarded); i++)
		if (sigaction(forwarded[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(forwarded[i], &action, NULL);
}

/* What the command is given besides its own environment and descriptors, until the agent takes it away. */
struct handover {
	int channel_fd, agent_fd;
	char **environment;
	struct program_kind kind;
	struct planting planting; /* if it is static */
	struct rlimit files;
};

static bool check_descriptors(void)
{
	int fds[FREE_DESCRIPTORS_MIN], count = 0;

	while (count < FREE_DESCRIPTORS_MIN && (fds[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	for (int i = 0; i < count; i++)
		close(fds[i]);
	return count == FREE_DESCRIPTORS_MIN ||
	       complain(
		       "the hard limit on open files leaves %d free, and probe needs %d; set it in the command instead",
		       count, FREE_DESCRIPTORS_MIN);
}

/* The command's loader needs a descriptor below its limit. If this file would take the last, it goes above. */
static int make_file(const struct handover *handover)
{
	int fd = session_file(session.settings.token, true), next = dup(fd), above;

	close(next);
	above = next >= 0 && (rlim_t)next >= handover->files.rlim_cur ? fcntl(fd, F_DUPFD, next) : -1;
	if (above < 0)
		return fd;
	close(fd);
	return above;
}

static bool give_agent(struct handover *handover, const char *command)
{
	bool is_given;

	handover->agent_fd = make_file(handover);
	if (!handover->kind.is_static)
		return copy_agent(handover->agent_fd);
	is_given =
		plant_prepare(&handover->planting, getpid(), handover->kind.fd, handover->agent_fd, handover->agent_fd);
	close(handover->kind.fd);
	return is_given || complain("cannot probe %s: %s", command, last_complaint());
}

static bool prepare_handover(struct handover *handover, const char *command, struct channel *channel)
{
	char list[HANDOVER_LIST_SIZE] = "", path[64];
	const char *agent = session.agent;
	void *room;

	handover->channel_fd = make_file(handover);
	snprintf(path, sizeof path, "/proc/self/fd/%d", handover->channel_fd);
	if (!session_make_channel(channel, path, getpid(), true))
		return false;
	own_sandbox_describe(channel);
	if (channel->segment >= 0) {
		close(handover->channel_fd);
		handover->channel_fd = -1;
	}
	handover_list_add(list, channel->segment < 0 ? HANDED_FILE : HANDED_SEGMENT,
			  MAX(handover->channel_fd, channel->segment));
	if (handover->kind.is_static || !can_preload(agent)) {
		if (!give_agent(handover, command))
			return false;
		handover_list_add(list, HANDED_AGENT, handover->agent_fd);
		snprintf(path, sizeof path, AGENT_COPY_PATH, handover->agent_fd);
		agent = path;
	}
	room = malloc(handover_size(environ, agent));
	handover->environment = room ? handover_environment(room, environ, agent, list, handover->kind.is_musl) : NULL;
	return room || complain("out of memory");
}

/* The command gets the signal mask, dispositions and limits that we were started with. */
static bool start(char **command, const struct handover *handover, struct vec *inherited)
{
	void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
	sigset_t all, before;
	pid_t helper;
	int error;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	child = fork();
	if (!child) {
		signal(SIGCHLD, on_child);
		sigprocmask(SIG_SETMASK, &before, NULL);
		if (!handover->kind.is_static || stop_after_exec()) {
			setrlimit(RLIMIT_NOFILE, &handover->files);
			execvpe(command[0], command, handover->environment);
		}
		error = errno;
		note("%s: %s", command[0], strerror(error));
		_exit(error == ENOENT ? NOT_FOUND : CANNOT_RUN);
	}
	error = errno;
	close(handover->channel_fd);
	close(handover->agent_fd);
	if (child > 0 && handover->kind.is_static && !plant_in_child(&handover->planting, child)) {
		free(handover->environment);
		return complain("cannot probe %s: %s", command[0], last_complaint());
	}
	/* The command is busy with exec(), and then waits for us, so it has no orphans yet. */
	helper = group_signals_watch();
	if (helper)
		vec_append(inherited, &helper, sizeof helper);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	handle_signals();
	follow_prepare();
	sigdelset(&before, SIGCHLD);
	sigprocmask(SIG_SETMASK, &before, NULL);
	free(handover->environment);
	return child > 0 || complain("cannot start %s: %s", command[0], strerror(error));
}

static size_t count_descendants(const struct vec *roots)
{
	struct vec descendants = {0};
	size_t count;

	list_descendants(roots, &descendants);
	count = VEC_COUNT(&descendants, pid_t);
	vec_free(&descendants);
	return count;
}

static void find_inherited(struct waiting *waiting)
{
	siginfo_t unused;

	if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0)
		list_descendants(&(struct vec){&(pid_t){getpid()}, sizeof(pid_t)}, &waiting->inherited);
}

/* The inherited ones may be waiting for us to end. With them as roots too, they are not counted. */
static bool has_other_children(const struct waiting *waiting)
{
	struct vec roots = {0};
	size_t theirs = count_descendants(&waiting->inherited), all;

	vec_append(&roots, waiting->inherited.data, waiting->inherited.size);
	vec_append(&roots, &(pid_t){getpid()}, sizeof(pid_t));
	all = count_descendants(&roots);
	vec_free(&roots);
	return all > theirs;
}

/* Orphans come to us, so we know when the last process is gone. */
static void reap(struct waiting *waiting)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid != child || WIFSTOPPED(status))
			continue;
		if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS && !waiting->is_reported)
			results_note_hazard(pid, session.options->command[0], UNSEEN_FILTER);
		child = 0;
		waiting->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		waiting->ended_at = clock_ns();
		interrupted |= hung_up && waiting->status == 128 + SIGHUP;
	}
	waiting->left_running = pid == 0 && (child || !waiting->inherited.size || has_other_children(waiting));
}

static bool is_over(void *context)
{
	struct waiting *waiting = context;

	reap(waiting);
	if (reports->reporter.has_enough)
		waiting->deadline = 1;
	if (!waiting->deadline && session.options->duration_ns && LOAD(session.start) == START_DONE)
		waiting->deadline = clock_ns() + session.options->duration_ns;
	if (waiting->deadline && clock_ns() >= waiting->deadline)
		return true;
	if (child)
		return false;
	if (!waiting->left_running || interrupted || clock_ns() - waiting->ended_at >= session.options->wait_ns)
		return true;
	if (!waiting->has_said_so && !session.options->wait_given && clock_ns() - waiting->ended_at > NOTE_AFTER_NS) {
		note("the command has ended; waiting for the processes that it left running (Ctrl-C or --wait=SECONDS "
		     "ends that)");
		waiting->has_said_so = true;
	}
	return false;
}

/* After -d the command goes on without its probes, and its exit status is still ours. */
static void outlive_session(struct waiting *waiting)
{
	if (waiting->left_running)
		detach_everywhere();
	for (reap(waiting); child; reap(waiting)) {
		futex_wait_for_ring(&session.doorbell, SECOND);
		STORE(session.doorbell, 0);
	}
}

bool run_command(const struct options *options, int *status)
{
	struct handover handover = {-1, -1, .files = raise_file_limit()};
	struct serving serving = {.is_first = true};
	char **command = options->command;
	struct waiting waiting = {0};
	bool is_good, timed_out;

	find_inherited(&waiting);
	if (!check_descriptors() || !check_command(&command, options->subcommand, &handover.kind, status) ||
	    !session_start(options, 0) || !reports_start((struct process_id){0}, true) ||
	    !prepare_handover(&handover, command[0], &serving.channel) ||
	    !start(command, &handover, &waiting.inherited))
		return false;
	serving.name = command[0];
	if (!serve(&serving)) {
		kill(child, SIGKILL);
		return false;
	}
	serve_ahead(command[0]);
	follow(is_over, &waiting);
	timed_out = waiting.deadline && clock_ns() >= waiting.deadline;
	session_close();
	if (LOAD(session.start) == START_FAILED)
		return complain("%s", session.failure);
	if (LOAD(session.start) == START_AWAITED && !catalog_matched(&session.catalog)) {
		*status = MAX(waiting.status, FAILURE);
		if (handover.kind.is_static && waiting.status == CANNOT_RUN)
			return complain("%s did not run; a security module or a filter may forbid mapping the agent",
					command[0]);
		return waiting.status > FAILURE || complain("%s ended without having loaded the agent", command[0]);
	}
	is_good = results_finish();
	waiting.is_reported = true;
	if (timed_out)
		outlive_session(&waiting);
	else if (waiting.left_running && !interrupted)
		note("the command left processes running, whose later calls are not shown");
	*status = is_good ? waiting.status : FAILURE;
	return true;
}
