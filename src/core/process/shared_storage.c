/*
 * glibc gives the kernel a list of robust mutexes for each thread and forked child. Any other task starts with none.
 * musl does not, but links its threads in a ring.
 */
#include "core/process/shared_storage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/syscalls.h"
#include "libc_layout.h"

#define NAPS 25
#define NAP_US 2000
#define MUSL_NEXT_WORD (ARCH_MUSL_SPARE_WORD / sizeof(uintptr_t) - 1)

static bool lacks_robust_list(pid_t tid)
{
	uintptr_t head = 0;
	size_t size;

	return !system_call(SYS_get_robust_list, tid, (long)&head, (long)&size, 0, 0, 0) && !head;
}

/* A thread that glibc is starting or ending blocks glibc's own signals, and so does a worker of the kernel's. */
static bool runs_programs_code(pid_t tid, struct vec *text)
{
	return !read_thread_file(0, tid, "status", text) && *status_field(text->data, "VmSize") &&
	       !(strtoull(status_field(text->data, "SigBlk"), NULL, 16) & LIBC_SIGNALS);
}

static bool is_bare_thread(pid_t tid, struct vec *text)
{
	return tid != current_pid() && lacks_robust_list(tid) && runs_programs_code(tid, text) &&
	       lacks_robust_list(tid);
}

/* The start of musl's struct pthread. */
struct musl_thread {
	uintptr_t words[(ARCH_MUSL_ERRNO - sizeof(pid_t)) / sizeof(uintptr_t)]; /* the first is its own address */
	pid_t tid;
};

/* Zeroes the ids that are in the ring. That may change meanwhile, so it is read through the kernel. */
static bool cross_off_musl_threads(struct vec *tids)
{
	const uintptr_t first = arch_thread_pointer() + ARCH_MUSL_THREAD;
	size_t steps = 2 * VEC_COUNT(tids, pid_t);
	int fd = file_open("/proc/self/mem", O_RDONLY);
	bool is_whole = false, has_us = false;
	struct musl_thread thread = {0};

	if (fd < 0)
		return false;
	for (uintptr_t at = first; !is_whole && steps--; is_whole = (at = thread.words[MUSL_NEXT_WORD]) == first) {
		if (system_call(SYS_pread64, fd, (long)&thread, sizeof thread, (long)at, 0, 0) != sizeof thread ||
		    thread.words[0] != at)
			break;
		has_us |= thread.tid == current_tid();
		VEC_EACH(tids, pid_t, tid)
			*tid = *tid == thread.tid ? 0 : *tid;
	}
	close(fd);
	return is_whole && has_us;
}

/* A thread that musl is starting or ending is out of the ring for a moment. */
static bool has_bare_musl_thread(struct vec *tids, struct vec *text)
{
	for (int naps = 0;; naps++) {
		bool is_known = cross_off_musl_threads(tids), has_stranger = false;

		VEC_EACH(tids, const pid_t, tid)
			has_stranger =
				has_stranger || (*tid && *tid != current_pid() && runs_programs_code(*tid, text));
		if (!has_stranger || naps == NAPS)
			return has_stranger && is_known;
		usleep(NAP_US);
	}
}

/* A child with a copy of our memory has an older number there, or one with its own id. */
static bool has_our_memory(pid_t child)
{
	static volatile uint64_t number;
	uint64_t seen = 0;
	char path[64];
	int fd;

	number = (uint64_t)current_pid() << 32 | (uint32_t)(number + 1);
	snprintf(path, sizeof path, "/proc/%d/mem", child);
	fd = file_open(path, O_RDONLY);
	if (fd < 0)
		return false;
	system_call(SYS_pread64, fd, (long)&seen, sizeof seen, (long)&number, 0, 0);
	close(fd);
	return seen == number;
}

/* The parent of a vfork() soon waits for it, uninterruptibly. */
static bool runs_beside(pid_t parent, pid_t child, struct vec *text)
{
	for (int naps = 0; lacks_robust_list(child) && has_our_memory(child); naps++) {
		if (read_thread_file(0, parent, "status", text) || *status_field(text->data, "State") == 'D')
			return false;
		if (naps == NAPS || parent == current_tid() || *status_field(text->data, "State") != 'R')
			return has_our_memory(child);
		usleep(NAP_US);
	}
	return false;
}

static bool has_child_beside(pid_t tid, struct vec *text)
{
	struct vec children = {0};
	char *rest = read_thread_file(0, tid, "children", &children) ? "" : children.data;
	pid_t child;

	while ((child = (pid_t)strtol(rest, &rest, 10)) && !runs_beside(tid, child, text))
		;
	vec_free(&children);
	return child;
}

bool task_shares_storage(bool is_musl)
{
	struct vec tids = {0}, text = {0};
	bool found = false;

	if (!list_threads(0, &tids))
		VEC_EACH(&tids, const pid_t, tid)
			found = found || (!is_musl && is_bare_thread(*tid, &text)) || has_child_beside(*tid, &text);
	found = found || (is_musl && has_bare_musl_thread(&tids, &text));
	vec_free(&tids);
	vec_free(&text);
	return found;
}
