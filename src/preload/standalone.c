#include "preload/standalone.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/carry.h"
#include "preload/exec.h"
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

static OUT_OF_LINE bool hand_on(const struct exec_call *call)
{
	enum exec_outlook outlook = exec_foresee(call, given_words.data);
	bool done;

	if (outlook != EXEC_LOADS_SHIM || !lock())
		return outlook == EXEC_FAILS;
	reporter_drain(&reporter);
	done = carry_out(&collector->session, &reporter);
	STORE(locked, false);
	return done;
}

/* A crash handler's stack has no room for that. A trace is written as it goes, so it loses only the open calls. */
static void before_exec(const struct probe_hit *hit, struct exec_call call)
{
	static const char lost[] =
		"probe: the results so far cannot be handed on to the next program of this process\n";
	const struct shared *shared = collector->session.shared;
	int cancel_state;
	stack_t stack;

	if (current_pid() != reporting_pid || !(shared->lanes_used || shared->missed) || hit->skipped)
		return;
	probe_mute();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if ((sigaltstack(NULL, &stack) || stack.ss_flags & SS_ONSTACK || !hand_on(&call)) &&
	    collector->options.mode != TRACE)
		out_write(&notes, lost, strlen(lost));
	pthread_setcancelstate(cancel_state, NULL);
	probe_unmute();
}

static void before_execve(struct probe_hit *hit, void *data)
{
	(void)data;
	before_exec(hit, (struct exec_call){AT_FDCWD, (char *)probe_arg(hit, 0), (char **)probe_arg(hit, 2)});
}

static void before_fexecve(struct probe_hit *hit, void *data)
{
	(void)data;
	before_exec(hit, (struct exec_call){(int)probe_arg(hit, 0), "", (char **)probe_arg(hit, 2), AT_EMPTY_PATH});
}

static void before_execveat(struct probe_hit *hit, void *data)
{
	(void)data;
	before_exec(hit, (struct exec_call){(int)probe_arg(hit, 0), (char *)probe_arg(hit, 1),
					    (char **)probe_arg(hit, 3), (int)probe_arg(hit, 4)});
}

static void watch_exec(const char *target, probe_handler *handler)
{
	struct probe_opts opts = PROBE_OPTS(.on_entry = handler);
	struct probe *probe;

	if (probe_attach(target, &opts, &probe))
		out_printf(&notes, "probe: results will not outlast exec(): %s\n", probe_last_error());
}

/* Only two of libc's functions for exec() avoid execve. Few programs call them, and patching them is slow. */
static void watch_endings(void)
{
	struct probe *probe;

	if (probe_replace("libc.so.6:_exit", (void *)report_and_exit, (void **)&libc_exit, &probe))
		out_printf(&notes, "probe: a process that leaves by _exit() will not report: %s\n", probe_last_error());
	watch_exec("libc.so.6:execve", before_execve);
	if (is_imported("fexecve"))
		watch_exec("libc.so.6:fexecve", before_fexecve);
	if (is_imported("execveat"))
		watch_exec("libc.so.6:execveat", before_execveat);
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
	carry_drop();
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
	if (options->mode != LIST)
		watch_endings();
	out_flush(&notes);
	return true;
}
