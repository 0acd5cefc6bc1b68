#include "preload/standalone.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "preload/lanes.h"
#include "report/reporter.h"

/* PID:DIRECTORY of the first process, so that the others can tell that they are not, and where its files go. */
#define FIRST_VARIABLE "PROBE_FIRST"
#define LOCK_TRIES 20000

static struct collector *const collector = &collectors[0];
static struct reporter reporter;
static struct out notes;
static char base_path[PATH_MAX], path[PATH_MAX + 16];
static pid_t first_pid, reporting_pid;
static bool locked, created;

/*
 * Programs close standard error as they exit, and daemons close everything. So we keep copies out of the way, among the
 * highest descriptors, and check before each write that the number still means our file.
 */
static struct kept {
	int fd;
	struct file_id id;
} kept_error = {-1}, kept_output = {-1};

static void keep(struct kept *kept, int fd)
{
	struct rlimit limit = {1024, 1024};

	getrlimit(RLIMIT_NOFILE, &limit);
	kept->fd = fcntl(fd, F_DUPFD_CLOEXEC, (int)MIN(limit.rlim_cur, 1024) * 15 / 16);
	kept->id = descriptor_id(fd);
}

static bool still_is(const struct kept *kept, int fd)
{
	return same_file(descriptor_id(fd), kept->id);
}

static int error_descriptor(void)
{
	if (still_is(&kept_error, kept_error.fd))
		return kept_error.fd;
	return still_is(&kept_error, STDERR_FILENO) ? STDERR_FILENO : -1;
}

static int output_descriptor(void)
{
	int fd;

	if (!*base_path)
		return collector->options.mode == LIST ? STDOUT_FILENO : error_descriptor();
	if (still_is(&kept_output, kept_output.fd))
		return kept_output.fd;
	snprintf(path, sizeof path, getpid() == first_pid ? "%s" : "%s.%d", base_path, getpid());
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | (created ? 0 : O_TRUNC), 0666);
	if (fd < 0)
		return -1;
	created = true;
	keep(&kept_output, fd);
	close(fd);
	return kept_output.fd;
}

static bool lock(void)
{
	for (int tries = 0; __atomic_exchange_n(&locked, true, __ATOMIC_ACQUIRE); tries++) {
		if (tries == LOCK_TRIES)
			return false;
		nap(20000);
	}
	return true;
}

static void drain(void)
{
	int cancel_state;

	if (getpid() != reporting_pid || !lock())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	reporter_drain(&reporter);
	STORE(locked, false);
	pthread_setcancelstate(cancel_state, NULL);
}

/* The loader runs this after the program's exit handlers and destructors. A child of vfork() has nothing of its own. */
__attribute__((destructor)) static void report(void)
{
	probe_mute();
	if (reporting_pid && getpid() == reporting_pid && lock()) {
		reporting_pid = 0;
		reporter_finish(&reporter);
	}
	probe_unmute();
}

/* Shells and forked children leave by _exit(). A replacement is no handler, so the library can still name frames. */
static void (*libc_exit)(int status);

static void report_and_exit(int status)
{
	report();
	libc_exit(status);
}

/* A child starts from nothing, and has a file of its own. */
static void after_fork_in_child(void)
{
	struct shared *shared = collector->session.shared;
	char *results = (char *)shared->stack_buckets, *pages = (char *)align_up((uintptr_t)results, 65536);

	probe_mute();
	memset(results, 0, pages - results);
	madvise(pages, (char *)shared + session_size(collector->session.geometry) - pages, MADV_DONTNEED);
	shared->missed = shared->dropped = shared->data_used = shared->lanes_used = shared->stack_modules = 0;
	for (size_t i = 0; collector->options.mode == INJECT && i < session_function_count(&collector->session); i++)
		shared->functions[i].calls = shared->functions[i].injected = 0;
	writers[0].generation = writers[0].claimed_in = 0;
	if (still_is(&kept_output, kept_output.fd))
		close(kept_output.fd);
	kept_output.fd = -1;
	locked = created = false;
	reporting_pid = getpid();
	reporter_reset(&reporter);
	probe_unmute();
}

static bool name_frame(const char *file, const struct stack_module *module, uint64_t address, char *name, size_t size)
{
	(void)file;
	(void)module;
	return probe_symbolize((void *)address, name, size) == 0;
}

/* Returns whether no process came before this one. One that called exec() is still the first, but is no longer new. */
static bool find_first(const char *output)
{
	const char *known = getenv(FIRST_VARIABLE), *directory;
	char value[PATH_MAX + 16];
	int length = snprintf(value, sizeof value, "%d:", getpid());
	bool is_new = !known || !strchr(known, ':');

	if (is_new) {
		if (!getcwd(value + length, PATH_MAX))
			snprintf(value + length, PATH_MAX, ".");
		setenv(FIRST_VARIABLE, value, 1);
		known = value;
	}
	first_pid = (pid_t)strtol(known, NULL, 10);
	directory = strchr(known, ':') + 1;
	if (output)
		snprintf(base_path, sizeof base_path, "%.2000s%s%.2000s", *output == '/' ? "" : directory,
			 *output == '/' ? "" : "/", output);
	created = !is_new && getpid() == first_pid && collector->options.mode == TRACE;
	return is_new;
}

static bool read_words(const char *words, struct complaint *complaint)
{
	const struct options *options = &collector->options;

	if (!vec_append(&collector->word_text, words, strlen(words) + 1))
		return complain(complaint, "out of memory");
	if (!words_split(collector->word_text.data, &collector->words, complaint) ||
	    !options_parse(collector->words.data, &collector->options, complaint))
		return false;
	if (options->mode == REPORT || options->command || options->pid || options->interval_ns || options->wait ||
	    options->help)
		return complain(complaint,
				"report, a command, -p, -i, --wait and --help are for the probe command only");
	return true;
}

bool standalone_start(const char *words, struct complaint *complaint)
{
	const struct options *options = &collector->options;
	struct probe *exit_probe;
	bool first;

	if (!read_words(words, complaint))
		return false;
	first = find_first(options->output);
	if (session_map(&collector->session, session_geometry(), -1, NULL) ||
	    !session_offer(&collector->session, options))
		return complain(complaint, "out of memory");
	keep(&kept_error, STDERR_FILENO);
	notes.descriptor = error_descriptor;
	reporter.options = options;
	reporter.session = &collector->session;
	reporter.name_frame = name_frame;
	reporter.out.descriptor = output_descriptor;
	reporter.notes = &notes;
	if (first && options->output && output_descriptor() < 0)
		return complain(complaint, "cannot write %.300s: %s", options->output, strerror(errno));
	collector->drain = drain;
	if (!collector_start(collector, first, complaint))
		return false;
	if (options->mode == LOAD)
		return true;
	reporting_pid = getpid();
	pthread_atfork(NULL, NULL, after_fork_in_child);
	if (options->mode != LIST &&
	    probe_replace("libc.so.6:_exit", (void *)report_and_exit, (void **)&libc_exit, &exit_probe))
		out_printf(&notes, "probe: a process that leaves by _exit() will not report: %s\n", probe_last_error());
	out_flush(&notes);
	return true;
}
