#include "preload/lanes.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#define REUSE_TRIES 4
#define NAP_NS 100000
#define PATIENCE_NAPS 6000 /* about a second with no progress */

THREAD_LOCAL struct writer writers[COLLECTORS_MAX];
static THREAD_LOCAL bool forking;

static bool take_if_dead(struct lane *lane, uint64_t me)
{
	uint64_t owner = LOAD(lane->owner);

	/* Our own id is there if this thread held the lane before it called exec(). */
	return owner &&
	       (owner == me || arch_syscall(SYS_tgkill, (long)(owner >> 32), (uint32_t)owner, 0, 0, 0, 0) == -ESRCH) &&
	       SWAP_IF(lane->owner, &owner, me);
}

/* Results add up and rings go on, so a dead thread's lane is taken as it is. That keeps memory bounded. */
static struct lane *find_lane(const struct session *session, uint64_t me)
{
	struct shared *shared = session->shared;
	uint32_t used = LOAD(shared->lanes_used), lanes = session->geometry.lanes;

	used = MIN(used, lanes);
	for (uint32_t tries = used < lanes ? MIN(used, REUSE_TRIES) : lanes; tries; tries--) {
		struct lane *lane = &shared->lanes[ADD(shared->lane_cursor, 1) % used];

		if (take_if_dead(lane, me))
			return lane;
	}
	if (used == lanes || (used = ADD(shared->lanes_used, 1)) >= lanes)
		return NULL;
	STORE(shared->lanes[used].owner, me);
	return &shared->lanes[used];
}

struct writer *writer_claim(struct collector *collector)
{
	struct writer *writer = &writers[collector - collectors];
	uint32_t pid = current_pid();

	if (writer->claimed_in != collector->generation || writer->pid != pid) {
		/* A child of vfork() borrows its parent thread's TLS, so what it claims is not kept. */
		writer->lane = find_lane(&collector->session, (uint64_t)pid << 32 | current_tid());
		writer->claimed_in = writer->lane ? collector->generation : 0;
		if (!writer->lane) {
			count_dropped(collector);
			return NULL;
		}
		writer->body = session_lane_body(&collector->session, writer->lane - collector->session.shared->lanes);
		writer->pid = pid;
		writer->limit = writer->straight_limit = 0;
		writer->stalled = writer->announced = false;
	}
	writer->generation = forking || pid != own_pid ? 0 : collector->generation;
	return writer;
}

uint32_t own_pid;

void writers_before_fork(void)
{
	forking = true;
	COMPILER_BARRIER();
	for (size_t i = 0; i < COLLECTORS_MAX; i++)
		((volatile struct writer *)writers)[i].generation = 0;
}

void writers_after_fork(void)
{
	own_pid = current_pid();
	COMPILER_BARRIER();
	forking = false;
}

void nap(uint64_t ns)
{
	struct timespec left;

	left.tv_sec = (time_t)(ns / 1000000000);
	left.tv_nsec = (long)(ns % 1000000000);
	while (arch_syscall(SYS_nanosleep, (long)&left, (long)&left, 0, 0, 0, 0) == -EINTR)
		;
}

static bool has_reader(const struct shared *shared)
{
	return LOAD(shared->owner) & FUTEX_TID_MASK;
}

/* The limit is set a quarter of the ring ahead, so that a busy thread comes here in time to wake the reader. */
bool ring_make_room(struct writer *writer, const struct collector *collector, size_t size)
{
	struct shared *shared = collector->session.shared;
	uint64_t head = writer->lane->head, tail = LOAD(writer->lane->tail);
	uint32_t pulse;

	if (head + size <= writer->limit)
		return true;
	if (head - tail >= RING_BYTES / 8 && !writer->stalled && has_reader(shared)) {
		STORE(shared->doorbell, 1);
		arch_syscall(SYS_futex, (long)&shared->doorbell, FUTEX_WAKE, 1, 0, 0, 0);
	}
	for (int naps = 0; head + size > tail + RING_BYTES; naps++) {
		writer->stalled |= shared->never_wait || !has_reader(shared) || naps == PATIENCE_NAPS;
		if (writer->stalled) {
			count_dropped(collector);
			return false;
		}
		pulse = LOAD(shared->pulse);
		nap(NAP_NS);
		naps = pulse == LOAD(shared->pulse) ? naps : 0;
		tail = LOAD(writer->lane->tail);
	}
	writer->stalled = false;
	writer->limit = MIN(head + size + RING_BYTES / 4, tail + RING_BYTES);
	return true;
}
