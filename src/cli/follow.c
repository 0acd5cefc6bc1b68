/* Owns a session, and keeps up with it. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"
#include "report/clock.h"

#define POLL_NS 20000000

static uint32_t *doorbell;

static int error_descriptor(void)
{
	return STDERR_FILENO;
}

bool run_open_output(struct run *run, const struct options *options)
{
	run->notes.descriptor = error_descriptor;
	run->reporter.options = options;
	run->reporter.session = &run->session;
	run->reporter.name_frame = name_frame_from_file;
	run->reporter.notes = &run->notes;
	return open_output(options, options->mode == LIST ? STDOUT_FILENO : STDERR_FILENO, &run->reporter.out);
}

/* The kernel marks a robust futex when its owner dies. The list is in our own memory, out of the program's reach. */
static void own(uint32_t *word)
{
	static struct robust_list_head head;
	static struct robust_list entry = {&head.list};

	head.list.next = &entry;
	head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&entry);
	*word = gettid() | FUTEX_WAITERS;
	syscall(SYS_set_robust_list, &head, sizeof head);
}

bool run_offer(struct run *run, struct geometry geometry, int fd)
{
	int error = run->session.shared ? 0 : session_map(&run->session, geometry, fd, NULL);

	if (!error) {
		doorbell = &run->session.shared->doorbell;
		own(&run->session.shared->owner);
		error = session_offer(&run->session, run->reporter.options) ? 0 : -E2BIG;
	}
	if (error)
		die("cannot set up shared memory: %s", strerror(-error));
	return !error;
}

void run_release(struct run *run)
{
	STORE(run->session.shared->owner, 0);
	syscall(SYS_futex, &run->session.shared->owner, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void run_wake(void)
{
	if (doorbell)
		STORE(*doorbell, 1);
}

void run_follow(struct run *run, bool (*ended)(void *context), void *context)
{
	uint64_t interval = run->reporter.options->interval_ns, due = clock_ns() + interval;

	for (;;) {
		uint64_t now, wait = POLL_NS;

		__atomic_store_n(doorbell, 0, __ATOMIC_SEQ_CST);
		if (ended(context))
			return;
		if (reporter_matched(&run->reporter))
			begin_output();
		reporter_drain(&run->reporter);
		now = clock_ns();
		if (interval && now >= due) {
			reporter_snapshot(&run->reporter);
			due = MAX(due + interval, now);
		}
		if (interval)
			wait = MIN(wait, due - now);
		syscall(SYS_futex, doorbell, FUTEX_WAIT, 0, &(struct timespec){0, (long)wait}, NULL, 0);
	}
}

int run_failure(const struct run *run)
{
	char text[STRING_SIZE];

	session_string(&run->session, run->session.shared->failure, text);
	for (char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' && *at != '\n')
			*at = '?';
	return die("%s", text);
}

int run_finish(struct run *run, int status)
{
	bool matched = reporter_finish(&run->reporter);

	if (matched)
		begin_output();
	return matched && (!run->reporter.out.error || run->reporter.out.error == EPIPE) ? status : FAILURE;
}
