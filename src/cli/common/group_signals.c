/*
 * Two witnesses keep all signals pending: one in our group, and one in a group of its own. A signal for the group
 * reaches only the first. One for every process of our name, as from `killall`, reaches both.
 */
#include "cli/common/group_signals.h"

#include <poll.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANSWER_MS 1000	   /* a witness may have been stopped */
#define SENDER_NS 20000000 /* for one who goes through a list of processes to come to the next */

struct testimony {
	uint32_t number; /* of the question, since an answer may come late */
	int signal;
	pid_t sender;
	bool has_come; /* to the one who asks, and in the answer to the witness */
};

static int witness = -1;

static bool ask(int socket, struct testimony question)
{
	struct testimony answer;

	if (send(socket, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof question)
		return false;
	while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, ANSWER_MS) > 0 &&
	       read(socket, &answer, sizeof answer) == sizeof answer)
		if (answer.number == question.number)
			return answer.has_come;
	return false;
}

static bool take_signal(const struct testimony *question)
{
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, question->signal);
	return sigtimedwait(&set, &info, &(struct timespec){0, question->has_come ? SENDER_NS : 0}) > 0 &&
	       info.si_pid == question->sender;
}

/* Leaves the caller with its end as standard input, and no other descriptor. */
static void keep_only(int end)
{
	dup2(end, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
}

/* Each ends with the one that asks it. */
static _Noreturn void run_witnesses(int end)
{
	struct testimony question;
	int ends[2] = {-1, -1};
	pid_t outsider;

	keep_only(end);
	prctl(PR_SET_NAME, "probe-witness");
	(void)!chdir("/");
	outsider = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? -1 : _Fork();
	if (outsider) {
		close(ends[1]);
	} else {
		keep_only(ends[1]);
		setpgid(0, 0);
	}
	while (read(STDIN_FILENO, &question, sizeof question) == sizeof question) {
		question.has_come = take_signal(&question);
		if (outsider && ask(ends[0], question))
			question.has_come = false;
		send(STDIN_FILENO, &question, sizeof question, MSG_NOSIGNAL);
	}
	close(ends[0]);
	if (outsider > 0)
		waitpid(outsider, NULL, 0);
	_exit(0);
}

/* The one in between only forks and ends, so it need not be a copy of us. */
static void start_orphan(int end)
{
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	pid_t child = vfork();

	if (!child && !_Fork())
		run_witnesses(end);
	if (!child)
		_exit(0);
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	if (child > 0)
		waitpid(child, NULL, 0);
}

/* The witnesses are made orphans, unless those would come back to us, as they do to a container's first process. */
pid_t group_signals_watch(void)
{
	int takes_orphans = 0, ends[2];
	pid_t child = -1;

	prctl(PR_GET_CHILD_SUBREAPER, &takes_orphans);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return 0;
	if (!takes_orphans && getpid() != 1)
		start_orphan(ends[1]);
	else if (!(child = _Fork()))
		run_witnesses(ends[1]);
	close(ends[1]);
	witness = ends[0];
	return child > 0 ? child : 0;
}

/* The kernel signals the newer members of a group first, so the witness has it by now. */
bool signal_went_to_group(const siginfo_t *info)
{
	static uint32_t questions;

	return ask(witness, (struct testimony){++questions, info->si_signo, info->si_pid});
}
