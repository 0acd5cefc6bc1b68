#include "cli/ptrace/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/ptrace/permission.h"
#include "query/complaint.h"

struct answer {
	bool succeeded, outlived;
	char complaint[COMPLAINT_SIZE];
};

static bool transfer(int fd, void *bytes, size_t size, bool writes)
{
	for (char *at = bytes; size;) {
		ssize_t moved = writes ? write(fd, at, size) : read(fd, at, size);

		if (moved < 0 && errno == EINTR)
			continue;
		if (moved <= 0)
			return false;
		at += moved;
		size -= moved;
	}
	return true;
}

static void close_span(int first, int last)
{
	if (first > last || close_range(first, last, 0) == 0)
		return;
	for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd <= last && fd < limit; fd++)
		close((int)fd);
}

/* Either may be -1. */
static void close_all_but(int one, int other)
{
	close_span(0, MIN(one, other) - 1);
	close_span(MIN(one, other) + 1, MAX(one, other) - 1);
	close_span(MAX(one, other) + 1, INT32_MAX);
}

void helper_answer(struct helper *helper, bool succeeded, int kept)
{
	struct answer answer = {succeeded, helper->outlives_answer};

	snprintf(answer.complaint, sizeof answer.complaint, "%s", last_complaint());
	close_all_but(helper->answer_fd, kept);
	if (transfer(helper->answer_fd, &answer, sizeof answer, true))
		transfer(helper->answer_fd, helper->data, helper->size, true);
	close(helper->answer_fd);
}

void helper_withdraw(int kept)
{
	close_all_but(kept, -1);
}

/* Our child only forks the job and reaps it. Killing that child disowns a job that goes on. */
static _Noreturn void start_job(void (*job)(struct helper *, const void *), const void *argument, struct helper *helper)
{
	pid_t child;

	setsid();
	prctl(PR_SET_NAME, BORROWER_NAME);
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
	child = fork();
	if (child < 0) {
		helper_answer(helper, complain("cannot start a helper: %s", strerror(errno)), -1);
	} else if (child) {
		helper_withdraw(-1);
		waitpid(child, NULL, 0);
	} else {
		job(helper, argument);
	}
	_exit(0);
}

bool run_in_helper(void (*job)(struct helper *helper, const void *argument), const void *argument, void *data,
		   size_t size)
{
	struct answer answer;
	sigset_t all, mask;
	int ends[2], error;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return complain("cannot start a helper: %s", strerror(errno));
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	child = fork();
	error = errno;
	if (!child) {
		close(ends[0]);
		start_job(job, argument, &(struct helper){data, size, ends[1]});
	}
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	close(ends[1]);
	if (!transfer(ends[0], &answer, sizeof answer, false) || !transfer(ends[0], data, size, false))
		answer = (struct answer){false, true, "the helper that borrows its thread was killed"};
	close(ends[0]);
	if (child < 0)
		return complain("cannot start a helper: %s", strerror(error));
	if (answer.outlived)
		kill(child, SIGKILL);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	return answer.succeeded || complain("%s", answer.complaint);
}
