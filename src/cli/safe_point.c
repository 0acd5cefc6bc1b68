/*
 * Where a thread can be made to call dlopen(). It must hold no lock of malloc or the loader: so it is in the program's
 * own code, or at a system call that neither of those makes, and not in a signal handler, which may have interrupted
 * anything. The loader's locks name their owner, so that is checked as well.
 */
#include <gnu/lib-names.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "cli/process.h"
#include "report/joining.h"

#define LOADER_STATE_MAX 65536

static const long unsafe_calls[] = {
	SYS_mmap,
	SYS_munmap,
	SYS_mremap,
	SYS_mprotect,
	SYS_madvise,
	SYS_brk,
	SYS_getrandom,
	SYS_sched_getaffinity,
	SYS_clone,
	SYS_clone3,
	SYS_execve,
	SYS_execveat,
	SYS_exit,
	SYS_exit_group,
	SYS_rt_sigreturn,
	SYS_rt_sigprocmask,
	SYS_openat,
	SYS_close,
	SYS_set_robust_list,
	SYS_rseq,
	SYS_set_tid_address,
#ifdef SYS_vfork
	SYS_vfork,
	SYS_fork,
#endif
};

/* A stop would end these with part of their work done. */
static const long partial_calls[] = {SYS_writev,   SYS_pwrite64, SYS_sendmsg, SYS_sendmmsg,
				     SYS_recvmmsg, SYS_sendfile, SYS_splice};

static bool is_among(long number, const long *list, size_t count)
{
	while (count && list[count - 1] != number)
		count--;
	return count;
}

/* Returns false if the thread is running. */
static bool read_syscall(pid_t pid, pid_t tid, struct remote_syscall *call)
{
	struct vec text = {0};
	char *at = read_thread_file(pid, tid, "syscall", &text) ? NULL : text.data;
	bool known = at && *at != 'r';

	*call = (struct remote_syscall){.number = known ? strtol(at, &at, 10) : -1};
	for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->args); i++)
		call->args[i] = strtoull(at, &at, 16);
	if (known) {
		call->sp = strtoull(at, &at, 16);
		call->pc = strtoull(at, &at, 16);
	}
	vec_free(&text);
	return known;
}

/* Conditions, semaphores and joins wait with a bitset. Locks do not, and malloc's are among them. */
static bool is_safe_call(const struct remote_syscall *call, bool patient)
{
	if (call->number == SYS_futex)
		return (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ||
		       (patient && (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT);
	/* malloc_stats() prints with an arena locked. */
	if (call->number == SYS_write && call->args[0] == 2)
		return false;
	return call->number >= 0 && !is_among(call->number, unsafe_calls, COUNT_OF(unsafe_calls));
}

/* A handler runs with its own signal blocked. Other threads may block a signal that is caught too. */
static bool may_be_in_handler(pid_t pid, pid_t tid)
{
	struct vec status = {0};
	bool may = read_thread_file(pid, tid, "status", &status) ||
		   strtoull(status_field(status.data, "SigBlk"), NULL, 16) &
			   strtoull(status_field(status.data, "SigCgt"), NULL, 16);

	vec_free(&status);
	return may;
}

bool may_stop(const struct process *process, pid_t tid, bool patient, struct remote_syscall *call)
{
	struct vec name = {0};
	bool ours = read_thread_file(process->pid, tid, "comm", &name) ||
		    (tid != process->pid && strcmp(name.data, SHIM_THREAD_NAME "\n") == 0);

	vec_free(&name);
	if (ours || (!patient && may_be_in_handler(process->pid, tid)))
		return false;
	if (!read_syscall(process->pid, tid, call))
		return true;
	if (is_among(call->number, partial_calls, COUNT_OF(partial_calls)) ||
	    ((call->number == SYS_write || call->number == SYS_sendto) && call->args[2] > PIPE_BUF) ||
	    (call->number == SYS_recvfrom && call->args[3] & MSG_WAITALL) ||
	    (call->number == SYS_recvmsg && call->args[2] & MSG_WAITALL))
		return false;
	return is_safe_call(call, patient);
}

/* Any thread's lock counts: the borrowed one would wait for it, perhaps holding what the owner waits for. */
static bool loader_is_locked(const struct process *process)
{
	static _Alignas(pthread_mutex_t) char state[LOADER_STATE_MAX];
	size_t size = MIN(process->loader_state_size, sizeof state);

	if (!process_read(process, process->loader_state, state, size))
		return true;
	for (size_t at = 0; at + sizeof(pthread_mutex_t) <= size; at += _Alignof(pthread_mutex_t)) {
		const struct __pthread_mutex_s *lock = &((const pthread_mutex_t *)(state + at))->__data;

		if (lock->__kind == PTHREAD_MUTEX_RECURSIVE && (lock->__lock == 1 || lock->__lock == 2) &&
		    lock->__owner > 0 && lock->__count && lock->__nusers == 1)
			return true;
	}
	return false;
}

static bool is_programs_own(const struct process *process, const struct mapping *mapping)
{
	const char *name = file_name(mapping->path);

	return mapping->inode && mapping->inode != process->allocating_program && !starts_with(name, LIBC_SO) &&
	       !starts_with(name, "memfd:") && !starts_with(name, "libprobe") &&
	       !(starts_with(name, "lib") && (strstr(name, "alloc") || strstr(name, "san.so")));
}

bool is_safe_point(const struct process *process, pid_t tid, struct remote_place place, bool patient)
{
	const struct mapping *mapping = maps_find(&process->maps, place.pc);
	struct remote_syscall call;

	if (!mapping || starts_with(file_name(mapping->path), LD_SO) || loader_is_locked(process) ||
	    (!patient && may_be_in_handler(process->pid, tid)))
		return false;
	if (is_programs_own(process, mapping))
		return true;
	/* This shows a call that has just finished too. Some kernels forget a call that they are about to restart. */
	if (read_syscall(process->pid, tid, &call) && call.number >= 0)
		return is_safe_call(&call, patient);
	return place.syscall >= 0 && !is_among(place.syscall, unsafe_calls, COUNT_OF(unsafe_calls));
}
