#include "cli/inject/filters.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/seccomp_filter.h"
#include "base/syscalls.h"
#include "cli/ptrace/borrow.h"
#include "cli/ptrace/thread_status.h"
#include "query/complaint.h"
#include "session/control.h"

static long filter_count(pid_t pid, pid_t tid)
{
	struct vec status = {0};
	long count = 0;

	if (!read_thread_file(pid, tid, "status", &status))
		count = MAX(strtol(status_field(status.data, "Seccomp_filters"), NULL, 10),
			    !!strtol(status_field(status.data, "Seccomp"), NULL, 10));
	vec_free(&status);
	return count;
}

static bool another_thread_has_more(pid_t pid, long count)
{
	struct vec tids = {0};
	bool found = false;

	list_threads(pid, &tids);
	VEC_EACH(&tids, const pid_t, tid)
		found = found || filter_count(pid, *tid) > count;
	vec_free(&tids);
	return found;
}

bool threads_share_filters(pid_t pid)
{
	return !another_thread_has_more(pid, filter_count(pid, live_thread(pid)));
}

/* Reading takes privileges. A process with as many filters as we have is in our container, with its filters. */
bool filters_read(pid_t pid, pid_t tid, struct vec *filters)
{
	static struct sock_filter filter[BPF_MAXINSNS];
	long count = filter_count(pid, tid);

	for (long index = 0; index < count; index++) {
		int64_t steps = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);

		if (steps < 0)
			return count == filter_count(getpid(), getpid());
		if (filters->size + sizeof steps + steps * sizeof *filter > CONTROL_FILTER_BYTES ||
		    !vec_append(filters, &steps, sizeof steps) || !vec_append(filters, filter, steps * sizeof *filter))
			return false;
	}
	return true;
}

static bool lets_pass(const struct vec *filters, long number, const uint64_t args[6])
{
	struct seccomp_data call = {.nr = (int)number, .arch = ARCH_AUDIT};

	memcpy(call.args, args, sizeof call.args);
	return filters_let_pass((struct filter_list){filters->data, filters->size}, &call);
}

bool filters_allow_agent(const struct vec *filters)
{
	static const struct {
		const char *name;
		long number;
		uint64_t args[6];
	} needed[] = {
		{"mmap", SYS_mmap, {0, PAGE_MIN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS}},
		{"mmap", SYS_mmap, {0, PAGE_MIN, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}},
		{"munmap", SYS_munmap},
		{"madvise", SYS_madvise, {0, PAGE_MIN, MADV_WIPEONFORK}},
		{"getpid", SYS_getpid},
		{"gettid", SYS_gettid},
		{"close", SYS_close},
	};

	for (size_t i = 0; i < COUNT_OF(needed); i++)
		if (!lets_pass(filters, needed[i].number, needed[i].args))
			return complain("its seccomp filter forbids %s() as the agent needs it", needed[i].name);
	return true;
}

long filtered_syscall(struct borrowed *thread, const struct vec *filters, long number, const uint64_t args[6])
{
	return lets_pass(filters, number, args) ? borrowed_syscall(thread, number, args) : -EPERM;
}
