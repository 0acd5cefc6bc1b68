/*
 * The shim's side of `probe -p`. The thread that ptrace borrowed only starts a thread of ours, which makes the session,
 * attaches, sleeps until `probe` is done or dead, detaches and exits.
 */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/lanes.h"
#include "report/joining.h"

#define STACK_BYTES (512 << 10)
#define OFFER_NAP_NS 200000
#define OFFER_NAPS 40000

static uint64_t flags_of[COLLECTORS_MAX];

static void wait_for_end(const struct collector *collector)
{
	/* When the owner dies the kernel wakes one waiter, and there may be one in each child. */
	const struct timespec again = {0, 250000000};
	uint32_t *owner = &collector->session.shared->owner, seen;

	while ((seen = LOAD(*owner)) & FUTEX_TID_MASK)
		arch_syscall(SYS_futex, (long)owner, FUTEX_WAIT, seen, (long)&again, 0, 0);
}

/* A preempted thread may yet add to a count, so the memory is swapped for a blank, where the next session will go. */
static void end_session(struct collector *collector, bool announce)
{
	struct session *session = &collector->session;
	bool quiet = collector_stop(collector);

	if (announce)
		collector_announce(
			collector, quiet ? SESSION_DETACHED : SESSION_FAILED,
			&(struct complaint){"a handler is still running, or the text could not be restored"});
	if (quiet && session_map(session, session->geometry, -1, session->shared) == 0)
		STORE(collector->busy, false);
}

/* `probe` finds the file among this thread's descriptors, and fills it in. */
static bool receive_session(struct collector *collector)
{
	struct geometry geometry = collector->session.shared ? collector->session.geometry : session_geometry();
	int fd = session_file(geometry), error = fd < 0 ? fd : -EINVAL;
	uint32_t state = SESSION_NEW;

	if (fd >= 0 && pwrite(fd, &geometry, sizeof geometry, offsetof(struct shared, geometry)) < 0)
		state = SESSION_FAILED;
	for (int naps = 0; fd >= 0 && state == SESSION_NEW && naps < OFFER_NAPS; naps++) {
		nap(OFFER_NAP_NS);
		if (pread(fd, &state, sizeof state, offsetof(struct shared, state)) < 0)
			break;
	}
	if (state == SESSION_OFFERED)
		error = session_join(&collector->session, fd, 0, collector->session.shared);
	if (fd >= 0)
		close(fd);
	return !error;
}

static void *serve(void *argument)
{
	struct collector *collector = argument;
	struct complaint complaint;

	probe_mute();
	prctl(PR_SET_NAME, SHIM_THREAD_NAME);
	/* With a table of its own, the files that this thread opens never take one of the program's numbers. */
	if (!(flags_of[collector - collectors] & JOIN_SHARE_DESCRIPTORS))
		close_range(0, ~0U, CLOSE_RANGE_UNSHARE);
	if (!receive_session(collector)) {
		STORE(collector->busy, false);
	} else if (collector_read_options(collector, &complaint) && collector_start(collector, true, &complaint)) {
		collector_announce(collector, SESSION_ATTACHED, NULL);
		wait_for_end(collector);
		end_session(collector, true);
	} else {
		collector_announce(collector, SESSION_FAILED, &complaint);
		end_session(collector, false);
	}
	return NULL;
}

static void *serve_child(void *collector)
{
	probe_mute();
	wait_for_end(collector);
	end_session(collector, false);
	return NULL;
}

/* The thread takes none of the program's signals. Returns its id or a negative errno. */
static long start_thread(void *(*body)(void *), struct collector *collector)
{
	pthread_attr_t attributes;
	clockid_t clock = 0;
	pthread_t thread;
	sigset_t mask;
	int error;

	sigfillset(&mask);
	sigdelset(&mask, SIGTRAP);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	error = pthread_attr_setsigmask_np(&attributes, &mask);
	if (!error)
		error = pthread_create(&thread, &attributes, body, collector);
	pthread_attr_destroy(&attributes);
	if (error)
		return -error;
	/* The kernel's encoding of a thread's CPU clock holds its id. */
	pthread_getcpuclockid(thread, &clock);
	pthread_detach(thread);
	return ~clock >> 3;
}

void remote_after_fork(void)
{
	probe_mute();
	for (struct collector *collector = collectors + 1; collector < collectors + COLLECTORS_MAX; collector++)
		if (collector->generation && start_thread(serve_child, collector) < 0)
			end_session(collector, false);
	probe_unmute();
}

long probe_shim_join(uint64_t magic, uint64_t flags)
{
	struct collector *collector = collectors + 1;
	long result = -EBUSY;

	if (magic != SESSION_MAGIC)
		return -EPROTO;
	probe_mute();
	while (collector < collectors + COLLECTORS_MAX && __atomic_exchange_n(&collector->busy, true, __ATOMIC_ACQUIRE))
		collector++;
	if (collector < collectors + COLLECTORS_MAX) {
		flags_of[collector - collectors] = flags;
		result = start_thread(serve, collector);
		if (result < 0)
			STORE(collector->busy, false);
	}
	probe_unmute();
	return result;
}
