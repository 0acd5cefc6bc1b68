#include "core/operation.h"

#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "core/backtrace.h"
#include "core/error.h"
#include "core/masks.h"
#include "core/returns.h"
#include "core/thread.h"

size_t page_size;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool running;

static struct operation {
	int (*work)(void *);
	void *context;
	int result;
	uint64_t signal_mask;
	struct maps maps;
	int maps_error;
	bool has_maps, knows_alone, alone, knows_debugged, debugged;
} current;

static uint64_t number;

static void before_fork(void)
{
	probe_mute();
	pthread_mutex_lock(&lock);
	probe_unmute();
	threads_before_fork();
}

static void after_fork(void)
{
	threads_after_fork();
	probe_mute();
	pthread_mutex_unlock(&lock);
	probe_unmute();
}

static void after_fork_in_child(void)
{
	masks_after_fork();
	after_fork();
}

static int start(void)
{
	static bool started;
	const char *why;

	if (started)
		return 0;
	page_size = sysconf(_SC_PAGESIZE);
	why = arch_init();
	if (why)
		return fail(ENOMEM, "%s", why);
	threads_start();
	returns_place();
	started = true;
	return 0;
}

/* The loader unmaps a module only under the lock that it holds around this callback. */
static int with_loader_lock(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)info;
	(void)size;
	(void)unused;
	current.result = start();
	if (!current.result) {
		threads_check_fork();
		current.result = current.work(current.context);
	}
	return 1;
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

int operation_run(int (*work)(void *), void *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t blocked = ~SYNCHRONOUS_SIGNALS, mask;
	int saved_errno, cancel_state, result;

	/* A handler's hits would go uncounted while we are muted, and it could find the lock taken. */
	set_signal_mask(SIG_BLOCK, &blocked, &mask);
	probe_mute();
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&lock);
	running = true;
	number++;
	current = (struct operation){.work = work, .context = context, .signal_mask = mask};
	dl_iterate_phdr(with_loader_lock, NULL);
	maps_free(&current.maps);
	result = current.result;
	mask = current.signal_mask;
	running = false;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	probe_unmute();
	set_signal_mask(SIG_SETMASK, &mask, NULL);
	return result;
}

bool operation_running(void)
{
	return running;
}

const struct maps *operation_maps(void)
{
	if (!current.has_maps)
		current.maps_error = maps_read(0, &current.maps);
	current.has_maps = true;
	return &current.maps;
}

int operation_maps_error(void)
{
	operation_maps();
	return current.maps_error;
}

int operation_maps_fail(void)
{
	return fail(current.maps_error == -ENOENT || current.maps_error == -EACCES ? ENOTSUP : ENOMEM,
		    "cannot read /proc/self/maps: %s", strerror(-current.maps_error));
}

void operation_maps_changed(void)
{
	maps_free(&current.maps);
	current.has_maps = false;
}

bool operation_alone(void)
{
	struct stat tasks;

	/* The directory has a link for each thread, besides its own two. */
	if (!current.knows_alone)
		current.alone = stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3 && !is_in_signal_handler();
	current.knows_alone = true;
	return current.alone;
}

static bool is_debugged(void)
{
	struct vec text = {0};
	pid_t tracer = 0;
	bool debugged;

	if (read_thread_file(0, gettid(), "status", &text) == 0)
		tracer = (pid_t)strtol(status_field(text.data, "TracerPid"), NULL, 10);
	debugged = tracer && read_thread_file(tracer, tracer, "comm", &text) == 0 &&
		   (strstr(text.data, "gdb") || strstr(text.data, "lldb"));
	vec_free(&text);
	return debugged;
}

bool operation_debugged(void)
{
	if (!current.knows_debugged)
		current.debugged = is_debugged();
	current.knows_debugged = true;
	return current.debugged;
}

uint64_t *operation_signal_mask(void)
{
	return &current.signal_mask;
}

uint64_t operation_number(void)
{
	return number;
}
