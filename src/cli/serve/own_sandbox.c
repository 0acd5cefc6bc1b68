#include "cli/serve/own_sandbox.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/seccomp_filter.h"
#include "base/util.h"

/* The agent has another way for each. With no arguments, they do nothing. */
static const int optional_calls[] = {SYS_membarrier, SYS_process_vm_readv, SYS_fgetxattr};

/* The child sends no SIGCHLD, so it can be waited for even where that signal is ignored. */
static bool is_fatal(const int *calls, size_t count)
{
	pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
	int status = 0;

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		for (size_t i = 0; i < count; i++)
			syscall(calls[i], 0, 0, 0, 0, 0, 0);
		_exit(0);
	}
	while (child > 0 && waitpid(child, &status, __WALL) < 0 && errno == EINTR)
		;
	return WIFSIGNALED(status);
}

void own_sandbox_describe(struct channel *channel)
{
	struct {
		uint64_t count;
		struct sock_filter steps[2 + 2 * COUNT_OF(optional_calls)];
	} filter = {1, {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))}};

	if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER || !is_fatal(optional_calls, COUNT_OF(optional_calls)))
		return;
	for (size_t i = 0; i < COUNT_OF(optional_calls); i++) {
		if (!is_fatal(&optional_calls[i], 1))
			continue;
		filter.steps[filter.count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, optional_calls[i], 0, 1);
		filter.steps[filter.count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
	}
	filter.steps[filter.count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	channel->header->filters_size = sizeof filter.count + filter.count * sizeof *filter.steps;
	channel->header->filters = channel_add(channel, &filter, channel->header->filters_size);
}
