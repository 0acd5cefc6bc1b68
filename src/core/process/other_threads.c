#include "core/process/other_threads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/libc_interface.h"

#define SETTLE_TRIES 50
#define SETTLE_NAP_US 2000

/* qemu-user makes up /proc/self/stat with no threads, and has one of its own that blocks all signals. */
static bool is_emulated(void)
{
	struct vec text = {0};
	const char *field = file_read("/proc/self/stat", 4096, &text) ? NULL : strrchr(text.data, ')');
	bool emulated;

	for (int i = 0; field && i < 18; i++)
		field = strchr(field + 1, ' ');
	emulated = field && strtol(field, NULL, 10) == 0;
	vec_free(&text);
	return emulated;
}

static bool thread_comes_to(thread_test *test, pid_t tid, int *naps_left)
{
	enum thread_answer answer;
	struct vec status = {0};
	int64_t memory = 0;

	for (;;) {
		int error = read_thread_file(0, tid, "status", &status);

		if (error)
			answer = error == -ENOENT || error == -ESRCH ? THREAD_YES : THREAD_NO;
		else
			answer = test(tid, status.data, &memory);
		if (answer != THREAD_NOT_YET || (*naps_left)-- <= 0)
			break;
		usleep(SETTLE_NAP_US);
	}
	vec_free(&status);
	return answer == THREAD_YES;
}

/* For a process with no /proc. */
static bool has_one_thread(void)
{
#ifdef AGENT
	return false;
#else
	return __libc_single_threaded;
#endif
}

bool other_threads_come_to(thread_test *test)
{
	struct vec tids = {0};
	bool all = list_threads(0, &tids) == 0 || has_one_thread();
	int naps_left = SETTLE_TRIES;

	for (size_t i = 0; all && i < VEC_COUNT(&tids, pid_t); i++) {
		pid_t tid = *VEC_AT(&tids, pid_t, i);

		if (tid != gettid() && !(i == 1 && is_emulated()))
			all = thread_comes_to(test, tid, &naps_left);
	}
	vec_free(&tids);
	return all;
}
