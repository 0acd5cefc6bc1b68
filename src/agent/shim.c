#include "agent/shim.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/engine/process_state.h"
#include "agent/runtime/loader_view.h"
#include "base/syscalls.h"

static void say(const char *text)
{
	system_call(SYS_write, STDERR_FILENO, (long)text, (long)strlen(text), 0, 0, 0);
}

/* Returns only if the command is not where it would be for a shim at this path. */
static void run_helper_near(const char *agent, char *const arguments[])
{
	static const char *const places[] = {BINDIR_FROM_LIBDIR "/probe", "../cli/probe", "probe"};
	char path[PATH_MAX], *const no_variables[] = {NULL};
	size_t folder = MIN((size_t)(file_name(agent) - agent), sizeof path / 2);

	memcpy(path, agent, folder);
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		snprintf(path + folder, sizeof path - folder, "%s", places[i]);
		system_call(SYS_execve, (long)path, (long)arguments, (long)no_variables, 0, 0, 0);
	}
}

static bool follow_links(const char *path, char real[PATH_MAX])
{
	long fd = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0, 0, 0), length;
	char link[48];

	if (fd < 0)
		return false;
	snprintf(link, sizeof link, "/proc/self/fd/%ld", fd);
	length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)real, PATH_MAX - 1, 0, 0);
	real[MAX(length, 0)] = 0;
	return length > 0;
}

/* Returns only if there is no such program. The shim may have been preloaded by a link from another folder. */
static void run_helper(char *const arguments[])
{
	const char *agent = agent_link_map()->l_name;
	char real[PATH_MAX], *const no_variables[] = {NULL};

	if (follow_links(agent, real))
		run_helper_near(real, arguments);
	run_helper_near(agent, arguments);
	system_call(SYS_execve, (long)BINDIR "/probe", (long)arguments, (long)no_variables, 0, 0, 0);
	say("probe: PROBE: the shim needs the probe command, and cannot run " BINDIR "/probe\n");
}

/* An orphan would come back to the first process of a pid namespace, so there its parent stays. */
static _Noreturn void be_parent_of_helper(char *const arguments[], bool stays)
{
	long helper = system_call(SYS_clone, SIGCHLD, 0, 0, 0, 0, 0);

	if (!helper)
		run_helper(arguments);
	if (helper > 0 && stays && !system_call(SYS_close_range, 0, UINT_MAX, 0, 0, 0, 0))
		system_call(SYS_wait4, helper, 0, 0, 0, 0, 0);
	for (;;)
		system_call(SYS_exit_group, FAILURE, 0, 0, 0, 0, 0);
}

/* By way of a child that sends no signal, so that the program has neither a child nor a SIGCHLD of ours. */
static void spawn(char *const arguments[])
{
	bool is_init = current_pid() == 1;
	int is_reaper = 0;
	long child;

	system_call(SYS_prctl, PR_GET_CHILD_SUBREAPER, (long)&is_reaper, 0, 0, 0, 0);
	if (is_reaper)
		system_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, false, 0, 0, 0, 0);
	child = system_call(SYS_clone, 0, 0, 0, 0, 0, 0);
	if (!child)
		be_parent_of_helper(arguments, is_init);
	if (child > 0 && !is_init)
		system_call(SYS_wait4, child, 0, __WALL, 0, 0, 0);
	if (is_reaper)
		system_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, true, 0, 0, 0, 0);
}

/* The program may have started with a standard stream closed, and the helper would take this for that. */
static int above_streams(int fd)
{
	int moved = fd < 0 || fd > STDERR_FILENO ? fd
						 : (int)system_call(SYS_fcntl, fd, F_DUPFD, STDERR_FILENO + 1, 0, 0, 0);

	if (moved != fd)
		close(fd);
	return moved;
}

bool shim_start_helper(const char *words, enum shim_place place, int *fd, int *segment)
{
	struct shim_start start = {.place = place};
	char number[16];
	int ends[2];
	bool started;

	system_call(SYS_getrandom, (long)&start.token, sizeof start.token, 0, 0, 0, 0);
	start.process = calling_process();
	start.channel_fd = *fd = above_streams(session_file(start.token, true));
	if (system_call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET, 0, (long)ends, 0, 0)) {
		say("probe: PROBE: cannot start a helper\n");
		return false;
	}
	ends[0] = above_streams(ends[0]);
	ends[1] = above_streams(ends[1]);
	system_call(SYS_fcntl, ends[0], F_SETFD, FD_CLOEXEC, 0, 0, 0);
	system_call(SYS_write, ends[0], (long)&start, sizeof start, 0, 0, 0);
	snprintf(number, sizeof number, "%d", ends[1]);
	spawn((char *const[]){"probe", SHIM_HELPER_WORD, number, agent_link_map()->l_name, (char *)words, NULL});
	close(ends[1]);
	started = read(ends[0], segment, sizeof *segment) == sizeof *segment;
	close(ends[0]);
	return started;
}
