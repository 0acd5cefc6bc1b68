#include "cli/inject/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/common/note.h"
#include "cli/inject/clear_threads.h"
#include "cli/inject/remote_agent.h"
#include "cli/ptrace/thread_status.h"
#include "cli/serve/session.h"
#include "session/clock.h"
#include "session/process_id.h"

#define INSIST_AFTER_NS (SECOND / 2)
#define INSIST_AFTER_TRIES 50
#define INSIST_LATEST_NS (3 * SECOND)
#define CLEARINGS_MAX 4 /* a thread may be where its stack cannot be walked, and stay there for a while */
#define ROUNDS_MAX 10	/* processes may fork while we go round */
#define GUARDIAN_ROUNDS 600
#define GUARDIAN_PAUSE_US 1000000

struct leaving {
	pid_t pid;
	const struct agent_image *image;
	uint64_t first_tried_at, tries, clearings;
	struct remains *remains; /* shared with the helper */
	bool needs_clearing, stacks_are_clear, is_unused, could_leave, needs_mending;
};

static int guardian_pipe = -1;

/* On a busy machine, a thread may not have run at all since the first try. */
static bool has_tried_enough(struct leaving *leaving)
{
	return clock_ns() - leaving->first_tried_at >
	       (++leaving->tries > INSIST_AFTER_TRIES ? INSIST_AFTER_NS : INSIST_LATEST_NS);
}

static enum borrow_result leave(struct borrowed *thread, void *context)
{
	struct leaving *leaving = context;
	struct remote_agent agent;
	enum borrow_result result = BORROW_FAILED;

	if (!leaving->first_tried_at)
		leaving->first_tried_at = clock_ns();
	if (remote_agent_open(&agent, thread, leaving->pid, leaving->image, session.settings.token)) {
		agent.control.insists = has_tried_enough(leaving);
		agent.control.tried_clearing = leaving->stacks_are_clear || leaving->clearings == CLEARINGS_MAX;
		agent.control.stacks_are_clear = leaving->stacks_are_clear;
		result = agent.has_channel ? remote_agent_call(&agent, CONTROL_DETACH) : BORROW_DONE;
	}
	leaving->needs_clearing = result == BORROW_RETRY && agent.control.keeps_stubs && !agent.control.tried_clearing;
	leaving->is_unused = result == BORROW_DONE && agent.control.is_unused;
	leaving->could_leave = result == BORROW_DONE && agent.control.could_leave;
	if (leaving->needs_clearing || leaving->could_leave)
		remains_read(leaving->remains, &agent);
	leaving->needs_mending = agent.control.needs_mending;
	remote_agent_close(&agent);
	return leaving->needs_clearing ? BORROW_DONE : result;
}

static enum borrow_result mend(struct borrowed *thread, void *context)
{
	const struct leaving *leaving = context;
	struct remote_agent agent;
	enum borrow_result result = BORROW_FAILED;

	if (remote_agent_open(&agent, thread, leaving->pid, leaving->image, session.settings.token) && agent.base)
		result = remote_agent_call(&agent, CONTROL_MEND);
	remote_agent_close(&agent);
	return result;
}

static enum borrow_result remove_agent(struct borrowed *thread, void *context)
{
	const struct leaving *leaving = context;
	struct remote_agent agent;
	enum borrow_result result = BORROW_FAILED;

	if (remote_agent_open(&agent, thread, leaving->pid, leaving->image, session.settings.token) &&
	    agent.base == leaving->remains->image.start)
		result = remote_agent_remove(&agent);
	remote_agent_close(&agent);
	return result;
}

/* An agent that cannot be removed does nothing, and serves the next session. */
static bool take_out(struct leaving *leaving)
{
	bool takes_handlers = session.options->subcommand->operands == TAKES_HANDLERS;
	struct borrow_request request = {leaving->pid, takes_handlers, leave, leaving, sizeof *leaving};

	if (!borrow_for_agent(&request))
		return false;
	remains_find_go_heap(leaving->remains, leaving->pid);
	while (leaving->needs_clearing) {
		leaving->stacks_are_clear = clear_threads(leaving->pid, leaving->remains, false);
		leaving->clearings++;
		if (!borrow_for_agent(&request))
			return false;
	}
	if (leaving->needs_mending)
		borrow_for_agent(&(struct borrow_request){leaving->pid, true, mend, leaving, sizeof *leaving});
	if (leaving->could_leave && clear_threads(leaving->pid, leaving->remains, true))
		borrow_for_agent(&(struct borrow_request){leaving->pid, false, remove_agent, leaving, sizeof *leaving});
	else if (leaving->is_unused && !takes_handlers && live_thread(leaving->pid))
		note("the probes are out of process %d, but the idle agent stays there, since %s", leaving->pid,
		     leaving->could_leave ? "a call or a pointer may still lead into it"
					  : "a trap, a signal or a seccomp filter may still depend on it");
	return true;
}

static bool is_in_session(pid_t pid)
{
	struct maps maps = {0};
	bool found = pid != getpid() && !maps_read(pid, &maps);

	if (found && !maps.mappings.size && live_thread(pid))
		found = !maps_read(live_thread(pid), &maps);
	found = found && maps_have_channel(&maps, session.settings.token);
	maps_free(&maps);
	return found;
}

static bool detach_from(pid_t pid)
{
	struct leaving leaving = {pid, agent_image(session.agent)};
	bool is_out;

	if (leaving.image && thread_status(pid, pid).strict_seccomp)
		return complain("cannot take the probes out of process %d: it is in strict seccomp mode", pid);
	leaving.remains =
		mmap(NULL, sizeof *leaving.remains, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (leaving.remains == MAP_FAILED)
		return complain("out of memory");
	is_out = leaving.image && take_out(&leaving);
	munmap(leaving.remains, sizeof *leaving.remains);
	return is_out || !is_in_session(pid) ||
	       complain("cannot take the probes out of process %d: %s", pid, last_complaint());
}

bool detach_everywhere(void)
{
	struct hash_map tried = {0};
	struct vec pids = {0};
	char failure[COMPLAINT_SIZE] = "";
	bool found_more = true;

	for (int round = 0; found_more && round < ROUNDS_MAX; round++) {
		found_more = false;
		pids.size = 0;
		list_processes(&pids);
		VEC_EACH(&pids, const pid_t, pid) {
			uint64_t *known =
				hash_map_get(&tried, *pid) || !is_in_session(*pid) ? NULL : hash_map_put(&tried, *pid);

			if (!known)
				continue;
			*known = found_more = true;
			if (!detach_from(*pid))
				snprintf(failure, sizeof failure, "%s", last_complaint());
		}
	}
	hash_map_free(&tried);
	vec_free(&pids);
	return !*failure || complain("%s", failure);
}

/* A process may be stopped, or traced, for a while. */
static _Noreturn void guard(int pipe)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	char word;

	prctl(PR_SET_NAME, "probe-guardian");
	dup2(pipe, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	dup2(null, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1);
	(void)!chdir("/");
	if (read(STDIN_FILENO, &word, 1) != 1)
		for (int round = 0; !detach_everywhere() && round < GUARDIAN_ROUNDS; round++)
			usleep(GUARDIAN_PAUSE_US);
	_exit(0);
}

/* It is nobody's child and in no group of ours, so what kills us spares it. */
bool guardian_start(void)
{
	int ends[2], status = -1;
	pid_t child;

	if (!agent_image(session.agent))
		return false;
	if (pipe2(ends, O_CLOEXEC))
		return complain("cannot start a helper: %s", strerror(errno));
	signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (!child) {
		setsid();
		child = fork();
		if (!child)
			guard(ends[0]);
		_exit(child < 0);
	}
	close(ends[0]);
	guardian_pipe = ends[1];
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	return !status || complain("cannot start a helper");
}

void guardian_dismiss(void)
{
	(void)!write(guardian_pipe, "", 1);
}
