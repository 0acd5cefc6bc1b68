/* probe ... -p PID: runs a session in a process that is running already. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/process.h"
#include "report/clock.h"
#include "report/joining.h"

#define SECOND UINT64_C(1000000000)
#define SESSION_WAIT_NS (5 * SECOND)
#define DETACH_WAIT_NS (15 * SECOND)

static volatile sig_atomic_t interrupts;

struct visit {
	struct run run;
	pid_t pid, server; /* the shim's thread */
	uint64_t deadline;
};

static void on_signal(int signal)
{
	(void)signal;
	interrupts++;
	run_wake();
}

static void handle_signals(void)
{
	static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

	for (size_t i = 0; i < COUNT_OF(ending); i++)
		sigaction(ending[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* In a child of its own session, so that killing this command cannot leave the borrowed thread halfway. */
static pid_t join_in_child(struct process *process, const char *shim, uint64_t flags, struct complaint *complaint)
{
	struct {
		pid_t server;
		struct complaint complaint;
	} result = {0, {"the helper that loads the shim was killed"}};
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (child < 0)
		return complain(complaint, "cannot start a helper: %s", strerror(errno));
	if (!child) {
		setsid();
		prctl(PR_SET_NAME, BORROWER_NAME);
		result.server = borrow_and_join(process, shim, flags, &result.complaint);
		_exit(write(ends[1], &result, sizeof result) < 0);
	}
	close(ends[1]);
	while (read(ends[0], &result, sizeof result) < 0 && errno == EINTR)
		;
	close(ends[0]);
	waitpid(child, NULL, 0);
	*complaint = result.complaint;
	return result.server;
}

/* In a pid namespace, the thread knows itself by another number. */
static pid_t find_thread(pid_t pid, pid_t own_number)
{
	struct vec tids = {0}, status = {0};
	pid_t found = 0;

	list_threads(pid, &tids);
	for (size_t i = VEC_COUNT(&tids, pid_t); i-- && !found;) {
		pid_t tid = *VEC_AT(&tids, pid_t, i);
		char *at =
			read_thread_file(pid, tid, "status", &status) ? "" : (char *)status_field(status.data, "NSpid");
		long innermost = tid;

		while (*at && *at != '\n')
			innermost = strtol(at, &at, 10);
		found = innermost == own_number ? tid : 0;
	}
	vec_free(&tids);
	vec_free(&status);
	return found;
}

static bool server_lives(const struct visit *visit)
{
	struct vec status = {0};
	bool lives = !read_thread_file(visit->pid, visit->server, "status", &status) &&
		     !strchr("ZX", *status_field(status.data, "State"));

	vec_free(&status);
	return lives;
}

/* The process made the file, so it is used only if it is sealed and as large as it says. */
static int open_if_session(const char *path, struct geometry *geometry)
{
	char link[64] = "";
	uint32_t state = SESSION_FAILED;
	struct stat status;
	int fd = readlink(path, link, sizeof link - 1) > 0 && starts_with(link, "/memfd:" SESSION_FILE_NAME)
			 ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK)
			 : -1;

	if (fd < 0)
		return -1;
	if ((fcntl(fd, F_GET_SEALS) & (F_SEAL_SHRINK | INT_MIN)) == F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
	    pread(fd, geometry, sizeof *geometry, offsetof(struct shared, geometry)) == sizeof *geometry &&
	    pread(fd, &state, sizeof state, offsetof(struct shared, state)) > 0 && state == SESSION_NEW &&
	    geometry->lanes && geometry->lanes <= LANES_MAX && geometry->data_bytes <= UINT32_MAX &&
	    geometry->data_bytes % 4096 == 0 && session_size(*geometry) == (size_t)status.st_size &&
	    flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	close(fd);
	return -1;
}

static int find_session(const struct visit *visit, struct geometry *geometry)
{
	char path[PATH_MAX];
	int length = snprintf(path, sizeof path, "/proc/%d/task/%d/fd", visit->pid, visit->server), fd = -1;

	for (uint64_t start = clock_ns(); fd < 0 && clock_ns() - start < SESSION_WAIT_NS && server_lives(visit);
	     usleep(200)) {
		DIR *directory = (path[length] = 0, opendir(path));

		for (struct dirent *entry; fd < 0 && directory && (entry = readdir(directory));) {
			snprintf(path + length, sizeof path - length, "/%s", entry->d_name);
			fd = open_if_session(path, geometry);
		}
		if (directory)
			closedir(directory);
	}
	return fd;
}

static bool is_over(void *context)
{
	struct visit *visit = context;
	const struct options *options = visit->run.reporter.options;
	uint32_t state = LOAD(visit->run.session.shared->state);

	if (state == SESSION_ATTACHED && !visit->deadline) {
		visit->deadline = options->mode == LIST	 ? 1
				  : options->duration_ns ? clock_ns() + options->duration_ns
							 : UINT64_MAX;
		if (visit->deadline == UINT64_MAX && isatty(STDERR_FILENO))
			fprintf(stderr, "probe: attached to %d; Ctrl-C ends\n", visit->pid);
	}
	return interrupts || state > SESSION_ATTACHED || (visit->deadline && clock_ns() >= visit->deadline) ||
	       !server_lives(visit) || visit->run.reporter.out.error == EPIPE;
}

/* Returns whether the shim's thread is gone. A further Ctrl-C stops the wait. */
static bool detach(struct visit *visit)
{
	sig_atomic_t before = interrupts;

	run_release(&visit->run);
	for (uint64_t start = clock_ns(); server_lives(visit); usleep(500)) {
		if (clock_ns() - start > DETACH_WAIT_NS || interrupts > before + 1)
			return false;
		reporter_drain(&visit->run.reporter);
	}
	return true;
}

int run_on_process(const struct options *options)
{
	static struct visit visit;
	const char *shim = find_shim();
	struct complaint complaint;
	struct geometry geometry;
	struct process process;
	bool detached;
	int fd, status;

	visit.pid = (pid_t)options->pid;
	if (!shim)
		return FAILURE;
	if (!process_open(visit.pid, shim, &process, &complaint))
		return die("cannot probe process %d: %s", visit.pid, complaint.text);
	if (!run_open_output(&visit.run, options))
		return FAILURE;
	handle_signals();
	visit.server = join_in_child(&process, shim, options->mode == LOAD ? JOIN_SHARE_DESCRIPTORS : 0, &complaint);
	process_close(&process);
	if (!visit.server)
		return die("cannot probe process %d: %s", visit.pid, complaint.text);
	visit.server = find_thread(visit.pid, visit.server);
	fd = find_session(&visit, &geometry);
	if (fd < 0)
		return die("cannot probe process %d: it exited, or cannot make shared memory", visit.pid);
	if (!run_offer(&visit.run, geometry, fd))
		return FAILURE;
	run_follow(&visit.run, is_over, &visit);
	detached = detach(&visit);
	if (!visit.deadline && visit.run.session.shared->state == SESSION_FAILED)
		return run_failure(&visit.run);
	status = run_finish(&visit.run, 0);
	if (!detached)
		return die("process %d has not detached yet; it will when it runs again", visit.pid);
	return visit.run.session.shared->state == SESSION_FAILED ? run_failure(&visit.run) : status;
}
