#include "core/process/operation.h"

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include "base/syscalls.h"
#include "base/util.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread_storage.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"
#include "core/unwind/own_objects.h"

#define FORK_NAP_US 100
#define FORK_NAPS_MAX 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Operations share it and fork() takes it alone, so that no child inherits a lock that an operation held. */
static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;
static unsigned forks_waiting;

static struct operation {
	int (*work)(void *);
	void *context;
	int result;
	uint64_t signal_mask;
} current;

static void (*child_hook)(void);

static void before_fork(void)
{
	probe_mute();
	ADD(forks_waiting, 1);
	pthread_rwlock_wrlock(&fork_gate);
	ADD(forks_waiting, -1);
	probe_unmute();
	threads_before_fork();
}

static void after_fork(void)
{
	threads_after_fork();
	probe_mute();
	pthread_rwlock_unlock(&fork_gate);
	probe_unmute();
}

static void after_fork_in_child(void)
{
	if (child_hook)
		child_hook();
	threads_after_fork();
	forks_waiting = 0;
	probe_mute();
	pthread_rwlock_init(&fork_gate, NULL);
	probe_unmute();
}

/* A fork goes first, but not for ever: the operation that it waits for may need the loader's lock from this thread. */
static void pass_fork_gate(void)
{
	for (int naps = 0; LOAD(forks_waiting) && naps < FORK_NAPS_MAX; naps++)
		usleep(FORK_NAP_US);
	pthread_rwlock_rdlock(&fork_gate);
}

static int start(void)
{
	static bool started;
	const char *why;

	if (started)
		return 0;
	page_size = sysconf(_SC_PAGESIZE);
	threads_start();
	why = arch_init(errno_offset);
	if (why)
		return fail(ENOMEM, "%s", why);
	/* Any hit asks whether its caller is a stub, so their place is known before they are mapped. */
	return_stubs = (char *)return_pool_start();
	return_slots = (struct return_slot *)(return_stubs + STUB_POOL_BYTES);
	started = true;
	return 0;
}

/* The loader unmaps a module only under the lock that it holds around this callback. */
static int with_loader_lock(struct dl_phdr_info *info, size_t size, void *context)
{
	struct operation *operation = context;

	(void)info;
	(void)size;
	pthread_mutex_lock(&lock);
	current = *operation;
	current.result = start();
	if (!current.result) {
		threads_check_fork();
		current.result = current.work(current.context);
	}
	snapshot_discard();
	*operation = current;
	pthread_mutex_unlock(&lock);
	return 1;
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

int iterate_loaded_objects(object_visitor *visit, void *context)
{
	return (libc_iterate_objects ? libc_iterate_objects : dl_iterate_phdr)(visit, context);
}

int operation_run(int (*work)(void *), void *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t blocked = ~SYNCHRONOUS_SIGNALS;
	struct operation operation = {.work = work, .context = context};
	int saved_errno, cancel_state;

	/* A handler's hits would go uncounted while we are muted, and it could find the lock taken. */
	set_signal_mask(SIG_BLOCK, &blocked, &operation.signal_mask);
	probe_mute();
	saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&once, watch_forks);
	pass_fork_gate();
	this_thread.in_operation = true;
	iterate_loaded_objects(with_loader_lock, &operation);
	this_thread.in_operation = false;
	pthread_rwlock_unlock(&fork_gate);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	probe_unmute();
	set_signal_mask(SIG_SETMASK, &operation.signal_mask, NULL);
	return operation.result;
}

bool operation_running(void)
{
	return this_thread.in_operation;
}

uint64_t *operation_signal_mask(void)
{
	return &current.signal_mask;
}

void operation_on_fork(void (*in_child)(void))
{
	child_hook = in_child;
}
