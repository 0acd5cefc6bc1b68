/* Runs a thread's seccomp filters on the system calls that loading and running the shim can make. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/process.h"

#define STEPS_MAX 1000000

static const uint32_t calls[] = {
	SYS_openat,	 SYS_close,	SYS_close_range,     SYS_read,		SYS_write,	  SYS_pread64,
	SYS_pwrite64,	 SYS_fstat,	SYS_newfstatat,	     SYS_getdents64,	SYS_readlinkat,	  SYS_getcwd,
	SYS_fcntl,	 SYS_fchmod,	SYS_ftruncate,	     SYS_memfd_create,	SYS_mmap,	  SYS_munmap,
	SYS_mremap,	 SYS_mprotect,	SYS_madvise,	     SYS_brk,		SYS_clone,	  SYS_clone3,
	SYS_exit,	 SYS_futex,	SYS_set_robust_list, SYS_rseq,		SYS_rt_sigaction, SYS_rt_sigprocmask,
	SYS_sigaltstack, SYS_tgkill,	SYS_getpid,	     SYS_gettid,	SYS_prctl,	  SYS_prlimit64,
	SYS_membarrier,	 SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_getrandom,	  SYS_sched_getaffinity,
#ifdef SYS_readlink
	SYS_readlink,	 SYS_access,
#endif
};

struct path {
	size_t pc;
	uint32_t value;
	bool known; /* the accumulator is; a call's arguments are not */
};

static bool is_harmless(uint32_t action)
{
	action &= SECCOMP_RET_ACTION_FULL;
	return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_ERRNO;
}

static bool holds(const struct sock_filter *step, uint32_t value)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return value == step->k;
	case BPF_JGT:
		return value > step->k;
	case BPF_JGE:
		return value >= step->k;
	default:
		return value & step->k;
	}
}

/* Follows both ways of each branch that depends on what is not known. */
static bool filter_could_kill(const struct sock_filter *filter, size_t count, uint32_t call)
{
	static struct path others[BPF_MAXINSNS];
	struct path path = {0};
	size_t waiting = 0;

	for (size_t steps = 0; steps < STEPS_MAX && path.pc < count; steps++) {
		const struct sock_filter *step = &filter[path.pc++];

		if (BPF_CLASS(step->code) == BPF_RET) {
			if (BPF_RVAL(step->code) != BPF_K || !is_harmless(step->k))
				return true;
			if (!waiting)
				return false;
			path = others[--waiting];
		} else if (step->code == (BPF_JMP | BPF_JA)) {
			path.pc += step->k;
		} else if (BPF_CLASS(step->code) == BPF_JMP && path.known && BPF_SRC(step->code) == BPF_K) {
			path.pc += holds(step, path.value) ? step->jt : step->jf;
		} else if (BPF_CLASS(step->code) == BPF_JMP) {
			others[waiting++] = (struct path){path.pc + step->jt, path.value, path.known};
			path.pc += step->jf;
		} else {
			path.known = step->code == (BPF_LD | BPF_W | BPF_ABS) &&
				     step->k <= offsetof(struct seccomp_data, arch);
			path.value = step->k ? arch_audit_arch : call;
		}
	}
	return true;
}

static long filter_count(pid_t pid, pid_t tid)
{
	struct vec status = {0};
	long count = read_thread_file(pid, tid, "status", &status)
			     ? 1
			     : strtol(status_field(status.data, "Seccomp_filters"), NULL, 10);

	if (!count && strtol(status_field(status.data, "Seccomp"), NULL, 10))
		count = 1;
	vec_free(&status);
	return count;
}

bool seccomp_could_kill(pid_t pid, pid_t tid)
{
	static struct sock_filter filter[BPF_MAXINSNS];
	long count = filter_count(pid, tid);

	for (long index = 0; index < count; index++) {
		long size = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);

		/*
		 * Reading takes privileges. A process with as many filters as we have is in our container, with its
		 * filters.
		 */
		if (size < 0)
			return count != filter_count(getpid(), getpid());
		for (size_t i = 0; i < COUNT_OF(calls); i++)
			if (filter_could_kill(filter, size, calls[i]))
				return true;
	}
	return false;
}
