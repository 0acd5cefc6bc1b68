#include "preload/standalone.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/carry.h"
#include "preload/lanes.h"
#include "preload/output.h"

#define LOCK_TRIES 20000

static struct collector *const collector = &collectors[0];
static struct reporter reporter;
static struct out notes;
static struct vec given_words;
static pid_t reporting_pid;
static bool locked;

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

static const char *variable_in(char *const environment[], const char *prefix)
{
	for (; environment && *environment; environment++)
		if (starts_with(*environment, prefix))
			return *environment + strlen(prefix);
	return "";
}

static bool goes_on_with(char *const environment[])
{
	return strstr(variable_in(environment, "LD_PRELOAD="), SHIM_NAME) &&
	       strcmp(variable_in(environment, "PROBE="), given_words.data) == 0;
}

/*
 * Returns the descriptor of the results, with the lock held; or -1. If they cannot be handed on, this is the last
 * moment to report them. A search along PATH tries many files that are not there.
 */
static int before_exec(int directory, const char *path, char *const environment[])
{
	const struct shared *shared = collector->session.shared;
	int results = -1, cancel_state;

	if (current_pid() != reporting_pid || !(shared->lanes_used || shared->missed))
		return -1;
	probe_mute();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if ((!*path || faccessat(directory, path, X_OK, 0) == 0) && lock()) {
		reporter_drain(&reporter);
		results = goes_on_with(environment) ? carry_out(&collector->session, &reporter) : -1;
		if (results < 0) {
			STORE(locked, false);
			report();
		}
	}
	pthread_setcancelstate(cancel_state, NULL);
	probe_unmute();
	return results;
}

static int after_failed_exec(int results)
{
	if (results >= 0) {
		arch_syscall(SYS_close, results, 0, 0, 0, 0, 0);
		STORE(locked, false);
	}
	return -1;
}

/* libc's other functions for exec() call the first of these. */
static __typeof__(execve) *libc_execve;
static __typeof__(execveat) *libc_execveat;
static __typeof__(fexecve) *libc_fexecve;

static int carry_and_execve(const char *path, char *const arguments[], char *const environment[])
{
	int results = before_exec(AT_FDCWD, path, environment);

	libc_execve(path, arguments, environment);
	return after_failed_exec(results);
}

static int carry_and_execveat(int fd, const char *path, char *const arguments[], char *const environment[], int flags)
{
	int results = before_exec(fd, path, environment);

	libc_execveat(fd, path, arguments, environment, flags);
	return after_failed_exec(results);
}

static int carry_and_fexecve(int fd, char *const arguments[], char *const environment[])
{
	int results = before_exec(fd, "", environment);

	libc_fexecve(fd, arguments, environment);
	return after_failed_exec(results);
}

static void replace(const char *name, void *replacement, void *original)
{
	struct probe *probe;

	if (probe_replace(name, replacement, original, &probe))
		out_printf(&notes, "probe: a process that calls %s will not report: %s\n", name, probe_last_error());
}

/* A child starts from nothing. */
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
	output_after_fork();
	locked = false;
	reporting_pid = getpid();
	reporter_reset(&reporter);
	probe_unmute();
}

static bool read_words(const char *words, struct complaint *complaint)
{
	const struct options *options = &collector->options;

	if (!vec_append(&given_words, words, strlen(words) + 1) ||
	    !vec_append(&collector->word_text, words, strlen(words) + 1))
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
	bool first;

	if (!read_words(words, complaint))
		return false;
	first = output_start(options);
	if (session_map(&collector->session, session_geometry(), -1, NULL) ||
	    !session_offer(&collector->session, options))
		return complain(complaint, "out of memory");
	notes = (struct out){.descriptor = error_descriptor, .in_program = true};
	reporter.out = (struct out){.descriptor = output_descriptor, .in_program = true};
	reporter.options = options;
	reporter.session = &collector->session;
	reporter.name_frame = stacks_name_frame;
	reporter.notes = &notes;
	if (!first)
		carry_in(&collector->session, &reporter);
	collector->drain = drain;
	if (!collector_start(collector, first, complaint))
		return false;
	if (first && options->output && output_descriptor() < 0)
		return complain(complaint, "cannot write %.300s: %s", options->output, strerror(errno));
	if (options->mode == LOAD)
		return true;
	reporting_pid = getpid();
	pthread_atfork(NULL, NULL, after_fork_in_child);
	if (options->mode != LIST) {
		replace("libc.so.6:_exit", (void *)report_and_exit, &libc_exit);
		replace("libc.so.6:execve", (void *)carry_and_execve, &libc_execve);
		replace("libc.so.6:execveat", (void *)carry_and_execveat, &libc_execveat);
		replace("libc.so.6:fexecve", (void *)carry_and_fexecve, &libc_fexecve);
	}
	out_flush(&notes);
	return true;
}
