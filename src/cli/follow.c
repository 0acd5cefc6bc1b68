/* Owns a session, and keeps up with it. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/cli.h"
#include "core/module.h"
#include "report/clock.h"

#define SHIM_NAME "libprobe-preload.so"
#define POLL_NS 20000000

static uint32_t *doorbell;

/* The installation may have been moved, so the shim is looked for relative to this program first. */
const char *find_shim(void)
{
	static char shim[PATH_MAX];
	char self[PATH_MAX] = "", up[PATH_MAX] = "../", candidate[3 * PATH_MAX];
	const char *bindir = BINDIR, *libdir = LIBDIR;
	size_t common = 0;

	for (size_t i = 0; bindir[i] && bindir[i] == libdir[i]; i++)
		common = bindir[i] == '/' ? i + 1 : common;
	for (const char *slash = &bindir[common]; (slash = strchr(slash, '/')); slash++)
		strncat(up, "../", 4);
	if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
		*strrchr(self, '/') = 0;
	for (int place = 0; place < 3; place++) {
		snprintf(candidate, sizeof candidate, "%s/%s%s" SHIM_NAME, place == 2 ? libdir : self, place ? "" : up,
			 place == 0   ? &libdir[common]
			 : place == 1 ? "../preload/"
				      : "");
		if (realpath(candidate, shim))
			return shim;
	}
	die("cannot find " SHIM_NAME " beside %s/%s%s", self, up, &libdir[common]);
	return NULL;
}

/* The process may be gone, so its files are read. One that has changed since is not used. */
static bool name_frame(const char *path, const struct stack_module *loaded, uint64_t address, char *name, size_t size)
{
	static struct map files;
	uint64_t *known = map_put(&files, hash_bytes(HASH_SEED, path, strlen(path)) | 1);
	struct module *module = NULL;

	if (known && !*known)
		*known = module_add_file(path, &module) ? UINT64_MAX : (uintptr_t)module;
	if (!known || *known == UINT64_MAX)
		return false;
	module = (struct module *)*known;
	return module_memory(module, module->low).size >= FINGERPRINT_SIZE &&
	       hash_bytes(HASH_SEED, (void *)module->low, FINGERPRINT_SIZE) == loaded->fingerprint &&
	       probe_symbolize((void *)(module->bias + address - loaded->bias), name, size) == 0;
}

static int error_descriptor(void)
{
	return STDERR_FILENO;
}

bool run_open_output(struct run *run, const struct options *options)
{
	run->notes.descriptor = error_descriptor;
	run->reporter.options = options;
	run->reporter.session = &run->session;
	run->reporter.name_frame = name_frame;
	run->reporter.notes = &run->notes;
	return open_output(options, options->mode == LIST ? STDOUT_FILENO : STDERR_FILENO, &run->reporter.out);
}

/* The kernel marks a robust futex when its owner dies. The list is in our own memory, out of the program's reach. */
static void own(uint32_t *word)
{
	static struct robust_list_head head;
	static struct robust_list entry = {&head.list};

	head.list.next = &entry;
	head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&entry);
	*word = gettid() | FUTEX_WAITERS;
	syscall(SYS_set_robust_list, &head, sizeof head);
}

bool run_offer(struct run *run, struct geometry geometry, int fd)
{
	int error = run->session.shared ? 0 : session_map(&run->session, geometry, fd, NULL);

	if (!error) {
		doorbell = &run->session.shared->doorbell;
		own(&run->session.shared->owner);
		error = session_offer(&run->session, run->reporter.options) ? 0 : -E2BIG;
	}
	if (error)
		die("cannot set up shared memory: %s", strerror(-error));
	return !error;
}

void run_release(struct run *run)
{
	STORE(run->session.shared->owner, 0);
	syscall(SYS_futex, &run->session.shared->owner, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void run_wake(void)
{
	if (doorbell)
		STORE(*doorbell, 1);
}

void run_follow(struct run *run, bool (*ended)(void *context), void *context)
{
	uint64_t interval = run->reporter.options->interval_ns, due = clock_ns() + interval;

	for (;;) {
		uint64_t now, wait = POLL_NS;

		__atomic_store_n(doorbell, 0, __ATOMIC_SEQ_CST);
		if (ended(context))
			return;
		reporter_drain(&run->reporter);
		now = clock_ns();
		if (interval && now >= due) {
			reporter_snapshot(&run->reporter);
			due = MAX(due + interval, now);
		}
		if (interval)
			wait = MIN(wait, due - now);
		syscall(SYS_futex, doorbell, FUTEX_WAIT, 0, &(struct timespec){0, (long)wait}, NULL, 0);
	}
}

int run_failure(const struct run *run)
{
	char text[STRING_SIZE];

	session_string(&run->session, run->session.shared->failure, text);
	for (char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' && *at != '\n')
			*at = '?';
	return die("%s", text);
}

int run_finish(struct run *run, int status)
{
	bool matched = reporter_finish(&run->reporter);

	return matched && (!run->reporter.out.error || run->reporter.out.error == EPIPE) ? status : FAILURE;
}
