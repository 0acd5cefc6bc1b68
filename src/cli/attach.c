#include "cli/attach.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/note.h"
#include "cli/common/threads.h"
#include "cli/inject/check_process.h"
#include "cli/inject/descendants.h"
#include "cli/inject/detach.h"
#include "cli/inject/join.h"
#include "cli/ptrace/thread_status.h"
#include "cli/serve/follow.h"
#include "cli/serve/reports.h"
#include "cli/serve/results.h"
#include "cli/serve/session.h"
#include "session/clock.h"

#define DETACH_ROUNDS 3
#define STARTING_NS (200 * MILLISECOND)
#define CHILD_ROUNDS 10 /* a child may fork before its turn comes */

static volatile sig_atomic_t interrupted;

/* The main thread reads results while another attaches, since a process that is probed already may fill its rings. */
struct attaching {
	struct hash_map visited;
	bool has_match_hope; /* some process may yet match every target */
	const char *fatal;   /* otherwise, what was wrong in the first */
	uint64_t deadline;
};

static void on_signal(int signal)
{
	(void)signal;
	interrupted = true;
	STORE(session.takes_no_more, true);
	session_wake();
}

static void handle_signals(void)
{
	static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

	for (size_t i = 0; i < COUNT_OF(ending); i++)
		sigaction(ending[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
}

static bool is_unvisited(struct attaching *attaching, pid_t pid)
{
	uint64_t *visits = hash_map_put(&attaching->visited, pid);

	return !interrupted && visits && !(*visits)++;
}

static bool visit(struct attaching *attaching, pid_t pid, bool is_only, bool *is_new)
{
	struct joined joined;

	if (!join_process(pid, is_only, &joined))
		return false;
	*is_new |= joined.is_new;
	attaching->has_match_hope |= joined.is_new && !joined.fatal;
	if (!attaching->fatal)
		attaching->fatal = joined.fatal;
	return true;
}

static void note_left_out(pid_t pid)
{
	char path[64], program[PATH_MAX] = "";

	snprintf(path, sizeof path, "/proc/%d/exe", pid);
	(void)!readlink(path, program, sizeof program - 1);
	if (live_thread(pid))
		results_note_unprobed(pid, program, last_complaint());
}

static void visit_children(struct attaching *attaching)
{
	struct vec children = {0};
	bool found_new = true;

	for (int round = 0; found_new && round < CHILD_ROUNDS; round++) {
		found_new = false;
		children.size = 0;
		list_descendants(&session.options->pids, &children);
		VEC_EACH(&children, const pid_t, pid)
			if (is_unvisited(attaching, *pid) && !(check_process(*pid, session.options->subcommand) &&
							       visit(attaching, *pid, false, &found_new)))
				note_left_out(*pid);
	}
	vec_free(&children);
}

static bool visit_all(struct attaching *attaching)
{
	const struct options *options = session.options;
	bool is_only = options->pids.size == sizeof(pid_t) && !options->children, is_new = false;

	VEC_EACH(&options->pids, const pid_t, pid)
		if (is_unvisited(attaching, *pid) && !visit(attaching, *pid, is_only, &is_new) &&
		    (is_only || live_thread(*pid)))
			return complain("cannot probe process %d: %s", *pid, last_complaint());
	if (options->children)
		visit_children(attaching);
	return attaching->has_match_hope || !attaching->fatal || catalog_matched(&session.catalog) ||
	       complain("%s", attaching->fatal);
}

static void *attach(void *context)
{
	struct attaching *attaching = context;
	bool attached = visit_all(attaching);

	snprintf(session.failure, sizeof session.failure, "%s", last_complaint());
	hash_map_free(&attaching->visited);
	STORE(session.start, attached ? START_DONE : START_FAILED);
	session_wake();
	return NULL;
}

static void hint_at_children(const struct options *options)
{
	struct vec children = {0};
	size_t count;

	list_descendants(&options->pids, &children);
	count = VEC_COUNT(&children, pid_t);
	if (count)
		note("%zu child process%s already running, and will not be probed; --children takes %s too", count,
		     count > 1 ? "es are" : " is", count > 1 ? "them" : "it");
	vec_free(&children);
}

/* What handlers print by themselves goes wherever the process's own streams lead. */
static void hint_at_handlers_output(pid_t pid)
{
	char path[64], stream[PATH_MAX] = "closed";
	ssize_t length;

	snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, STDERR_FILENO);
	length = readlink(path, stream, sizeof stream - 1);
	if (length > 0)
		stream[length] = 0;
	if (!same_file(file_id(path), descriptor_id(STDERR_FILENO)))
		note("what the handlers give to probe_print() is shown here; the standard error of process %d is %s",
		     pid, stream);
}

static bool is_over(void *context)
{
	struct attaching *attaching = context;
	const struct options *options = session.options;
	enum start start = LOAD(session.start);

	if (start != START_DONE)
		return start == START_FAILED;
	if (!attaching->deadline) {
		attaching->deadline = options->duration_ns ? clock_ns() + options->duration_ns : UINT64_MAX;
		if (!options->duration_ns && !options->subcommand->only_plans && isatty(STDERR_FILENO))
			note("attached; Ctrl-C ends");
	}
	return interrupted || options->subcommand->only_plans || clock_ns() >= attaching->deadline ||
	       !LOAD(session.programs) || reports->reporter.has_enough || reports->reporter.out.error == EPIPE;
}

struct detaching {
	bool is_done, succeeded;
	char failure[COMPLAINT_SIZE];
};

/* One that stays open belongs to a program that was just starting, and had nothing yet to detach. */
static bool channels_close_soon(void)
{
	for (uint64_t start = clock_ns(); LOAD(session.programs) && clock_ns() - start < STARTING_NS; usleep(1000))
		follow_notice_ending();
	return !LOAD(session.programs);
}

static void *detach(void *context)
{
	struct detaching *detaching = context;

	STORE(session.takes_no_more, true);
	for (int round = 0; round < DETACH_ROUNDS && (!round || (detaching->succeeded && !channels_close_soon()));
	     round++)
		detaching->succeeded = detach_everywhere();
	snprintf(detaching->failure, sizeof detaching->failure, "%s", last_complaint());
	STORE(detaching->is_done, true);
	session_wake();
	return NULL;
}

/* A further Ctrl-C leaves the rest to the guardian. */
static bool has_detached(void *context)
{
	return LOAD(((struct detaching *)context)->is_done) || interrupted;
}

bool run_on_processes(const struct options *options, int *status)
{
	static struct attaching attaching;
	static struct detaching detaching;

	VEC_EACH(&options->pids, const pid_t, pid)
		if (!check_process(*pid, options->subcommand))
			return complain("cannot probe process %d: %s", *pid, last_complaint());
	if (!session_start(options, 0) || !reports_start((struct process_id){0}, true) || !guardian_start())
		return false;
	if (!options->children && !options->subcommand->only_plans)
		hint_at_children(options);
	if (options->subcommand->operands == TAKES_HANDLERS)
		hint_at_handlers_output(*VEC_AT(&options->pids, pid_t, 0));
	handle_signals();
	follow_prepare();
	if (!start_thread(attach, &attaching))
		return false;
	follow(is_over, &attaching);
	interrupted = false;
	if (start_thread(detach, &detaching))
		follow(has_detached, &detaching);
	session_close();
	if (LOAD(detaching.is_done) && detaching.succeeded)
		guardian_dismiss();
	if (LOAD(session.start) == START_FAILED)
		return complain("%s", session.failure);
	*status = results_finish() ? 0 : FAILURE;
	if (LOAD(detaching.is_done) && !detaching.succeeded)
		note("%s; that is tried again for ten minutes", detaching.failure);
	return true;
}
