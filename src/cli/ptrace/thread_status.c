#include "cli/ptrace/thread_status.h"

#include <signal.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/util.h"

#define IGNORED_BY_DEFAULT (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

static uint64_t signal_set(const struct vec *text, const char *name)
{
	return strtoull(status_field(text->data, name), NULL, 16);
}

struct thread_status thread_status(pid_t pid, pid_t tid)
{
	struct thread_status status = {.state = 'X'};
	struct vec text = {0};

	if (!read_thread_file(pid, tid, "status", &text)) {
		status.state = *status_field(text.data, "State");
		status.tracer = (pid_t)strtol(status_field(text.data, "TracerPid"), NULL, 10);
		status.strict_seccomp = *status_field(text.data, "Seccomp") == '1';
		status.switches = strtoull(status_field(text.data, "voluntary_ctxt_switches"), NULL, 10) +
				  strtoull(status_field(text.data, "nonvoluntary_ctxt_switches"), NULL, 10);
		status.pending = signal_set(&text, "SigPnd") | signal_set(&text, "ShdPnd");
		status.blocked = signal_set(&text, "SigBlk");
		status.caught = signal_set(&text, "SigCgt");
		status.ignored = signal_set(&text, "SigIgn") | (IGNORED_BY_DEFAULT & ~status.caught);
	}
	vec_free(&text);
	return status;
}

bool has_exited(const struct thread_status *status)
{
	return status->state == 'Z' || status->state == 'X';
}

pid_t live_thread(pid_t pid)
{
	struct vec tids = {0};
	pid_t found = 0;

	list_threads(pid, &tids);
	VEC_EACH(&tids, const pid_t, tid) {
		struct thread_status status = thread_status(pid, *tid);

		if (!has_exited(&status)) {
			found = *tid;
			break;
		}
	}
	vec_free(&tids);
	return found;
}

struct remote_syscall sleeping_syscall(pid_t pid, pid_t tid)
{
	struct remote_syscall call = {.number = -1};
	struct vec text = {0};
	char *at = read_thread_file(pid, tid, "syscall", &text) ? "" : text.data;

	if (*at >= '0' && *at <= '9') {
		call.number = strtol(at, &at, 10);
		for (size_t i = 0; i < COUNT_OF(call.args); i++)
			call.args[i] = strtoull(at, &at, 16);
		call.sp = strtoull(at, &at, 16);
		call.pc = strtoull(at, &at, 16);
	}
	vec_free(&text);
	return call;
}
