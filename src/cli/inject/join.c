#include "cli/inject/join.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/inject/check_process.h"
#include "cli/inject/filters.h"
#include "cli/inject/remote_agent.h"
#include "cli/serve/server.h"

#define ANALYSIS_PAUSE_US 200
#define EXEC_TRIES 5

/* It goes to the helper that borrows the thread, and comes back. */
struct visit {
	pid_t pid;
	const struct agent_image *image;
	int socket; /* over which the helper sends the channel's descriptor */
	int segment;
	bool is_new, found_no_session;
	uintptr_t thread_pointer; /* that each thread is to get before the probes go in */
	bool has_set_thread_pointers;
};

/* Sends *fd, or receives it. */
static bool pass_descriptor(int socket, int *fd, bool sends)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof *fd)];
	} control = {.header = {.cmsg_len = CMSG_LEN(sizeof *fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof control};

	memcpy(CMSG_DATA(&control.header), fd, sizeof *fd);
	if (sends)
		return sendmsg(socket, &message, 0) == 1;
	if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != 1 || !message.msg_controllen)
		return false;
	memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
	return true;
}

/* The process has a descriptor of ours only while its thread is stopped. The agent closes it, whatever happens. */
static enum borrow_result give_channel(struct remote_agent *agent, struct visit *visit)
{
	enum borrow_result result = remote_agent_call(agent, CONTROL_OPEN);
	struct channel channel;
	char path[64];

	if (result != BORROW_DONE)
		return result;
	snprintf(path, sizeof path, "/proc/%d/fd/%d", agent->tid, agent->control.fd);
	if (!session_make_channel(&channel, path, visit->pid, false)) {
		filtered_syscall(agent->thread, &agent->filters, SYS_close, (uint64_t[6]){agent->control.fd});
		return BORROW_FAILED;
	}
	agent->control.segment = visit->segment = channel.segment;
	result = remote_agent_call(agent, CONTROL_JOIN);
	visit->is_new = result == BORROW_DONE;
	if (visit->is_new && channel.fd >= 0 && !pass_descriptor(visit->socket, &channel.fd, true)) {
		complain("cannot pass on shared memory: %s", strerror(errno));
		result = BORROW_FAILED;
	}
	channel_close(&channel);
	return result;
}

/* A static program that has only just started has no thread pointer yet. */
static bool is_too_early(const struct remote_agent *agent)
{
	const struct runtime *described = &agent->control.runtime;

	return described->is_static && !runtime_needs_thread_pointers(described) &&
	       !arch_remote_thread_pointer(agent->tid);
}

static bool make_ready(struct remote_agent *agent)
{
	if (!agent->knows_filters)
		return complain("it is under a seccomp filter that could kill it, and reading that takes root");
	return filters_allow_agent(&agent->filters) && (agent->base || remote_agent_inject(agent));
}

static enum borrow_result join(struct borrowed *thread, void *context)
{
	struct visit *visit = context;
	struct remote_agent agent;
	enum borrow_result result = BORROW_FAILED;

	if (remote_agent_open(&agent, thread, visit->pid, visit->image, session.settings.token))
		result = agent.has_channel	? BORROW_DONE
			 : is_too_early(&agent) ? BORROW_RETRY
			 : make_ready(&agent)	? give_channel(&agent, visit)
						: BORROW_FAILED;
	remote_agent_close(&agent);
	return result;
}

static enum borrow_result arm(struct borrowed *thread, void *context)
{
	struct visit *visit = context;
	struct remote_agent agent;
	enum borrow_result result = BORROW_FAILED;

	if (remote_agent_open(&agent, thread, visit->pid, visit->image, session.settings.token)) {
		agent.control.has_set_thread_pointers = visit->has_set_thread_pointers;
		result = agent.has_channel ? remote_agent_call(&agent, CONTROL_ARM) : BORROW_DONE;
	}
	visit->thread_pointer = agent.control.thread_pointer;
	visit->found_no_session = !agent.has_channel;
	remote_agent_close(&agent);
	return result;
}

static enum sighting stop_sleeper(struct address_space *space, pid_t tid, const struct remote_syscall *call,
				  void *context)
{
	(void)space;
	(void)tid;
	(void)call;
	(void)context;
	return IN_DOUBT;
}

static enum sighting set_thread_pointer(struct address_space *space, struct tracee *tracee, void *visit)
{
	(void)space;
	return arch_remote_set_thread_pointer(tracee->tid, &tracee->registers, ((struct visit *)visit)->thread_pointer)
		       ? SETTLED
		       : IN_DOUBT;
}

static bool is_concluded(struct address_space *space, void *context)
{
	(void)space;
	(void)context;
	return true;
}

/* In a program with no libc, a hit needs a thread pointer of ours. */
static bool arm_process(struct visit *visit, const struct borrow_request *request)
{
	if (!borrow_for_agent(request))
		return false;
	if (!visit->thread_pointer)
		return true;
	visit->has_set_thread_pointers =
		survey_threads(&(struct survey){visit->pid, stop_sleeper, set_thread_pointer, is_concluded, visit});
	return visit->has_set_thread_pointers ? borrow_for_agent(request)
					      : complain("it has no libc, and not all of its threads could be stopped");
}

static bool has_question(const struct channel_header *header)
{
	for (size_t i = 0; i < MAILBOXES; i++)
		if (LOAD(header->mailboxes[i].state) == MAILBOX_ASKED && LOAD(header->mailboxes[i].unattended))
			return true;
	return false;
}

/* Then the first stop too waits for a thread that could call libc, so that a process that has none gets no agent. */
static bool loads_handlers(void)
{
	return session.options->subcommand->operands == TAKES_HANDLERS;
}

/* Returns false, or the program in *program if the process is new to the session. */
static bool open_channel(struct visit *visit, bool is_only, struct program **program)
{
	struct borrow_request request = {visit->pid, loads_handlers(), join, visit, sizeof *visit};
	struct serving serving = {.name = "", .is_first = is_only, .is_held = true};
	int ends[2], fd = -1;
	bool good;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return complain("cannot make a socket: %s", strerror(errno));
	visit->socket = ends[1];
	good = borrow_for_agent(&request);
	if (good && visit->is_new && visit->segment < 0)
		good = pass_descriptor(ends[0], &fd, false) || complain("cannot take over shared memory");
	close(ends[0]);
	close(ends[1]);
	if (!good || !visit->is_new)
		return good;
	*program = channel_adopt(&serving.channel, fd, visit->segment) ? serve(&serving) : NULL;
	return *program;
}

static bool join_once(struct visit *visit, bool is_only, struct joined *joined)
{
	struct borrow_request request = {visit->pid, loads_handlers(), arm, visit, sizeof *visit};
	struct program *program = NULL;
	bool good = open_channel(visit, is_only, &program);

	while (program && has_question(program->channel.header) && LOAD(program->is_listed) &&
	       !LOAD(session.takes_no_more))
		usleep(ANALYSIS_PAUSE_US);
	good = good && (!LOAD(session.takes_no_more) || complain("interrupted")) && arm_process(visit, &request);
	if (program) {
		pthread_mutex_lock(&session.analysis_lock);
		program->analysis.is_first = false;
		*joined = (struct joined){true, program->analysis.fatal};
		pthread_mutex_unlock(&session.analysis_lock);
		program_release(program);
	}
	return good;
}

/* A process that runs another program between the two stops has left its channel behind. */
bool join_process(pid_t pid, bool is_only, struct joined *joined)
{
	const struct agent_image *image = agent_image(session.agent);

	*joined = (struct joined){0};
	for (int tries = 0; image && tries < EXEC_TRIES; tries++) {
		struct visit visit = {pid, image};

		if ((tries && !check_process(pid, session.options->subcommand)) || !join_once(&visit, is_only, joined))
			return false;
		if (!visit.found_no_session)
			return true;
	}
	return image && complain("it keeps running other programs");
}
