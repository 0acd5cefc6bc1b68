#include "agent/engine/link.h"

#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>

#include "agent/engine/process_state.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/sandbox.h"
#include "base/syscalls.h"
#include "core/process/snapshot.h"

#define WINDOW_FIRST (64 << 10)
#define WINDOW_FIXED (UINT64_C(1) << 30) /* where it cannot grow in place */
#define GROWTH_ROOM (UINT64_C(8) << 30)
#define NAP_NS 100000
#define WAIT_NS 50000000
#define PATIENCE_NS UINT64_C(2000000000)
#define KEPT_SPANS 2

static long map_window(int fd, int segment, void *address, size_t size)
{
	struct shmid_ds status;
	long start;

	if (segment < 0)
		return system_call(SYS_mmap, (long)address, (long)size, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0), fd, 0);
	start = system_call(SYS_shmctl, segment, IPC_STAT, (long)&status, 0, 0, 0);
	if (!start)
		start = system_call(SYS_shmat, segment, (long)address, 0, 0, 0, 0);
	if (!system_call_failed(start) && status.shm_segsz > size)
		system_call(SYS_munmap, start + (long)size, (long)(status.shm_segsz - size), 0, 0, 0, 0);
	return start;
}

int link_open(struct link *link, int fd, int segment)
{
	void *address = spare_addresses(GROWTH_ROOM);
	uint64_t size = WINDOW_FIRST;
	long start = address ? map_window(fd, segment, address, size) : -ENOMEM;

	for (uint64_t fixed = WINDOW_FIXED; system_call_failed(start) && fixed >= WINDOW_FIRST; fixed /= 2) {
		size = fixed;
		start = map_window(fd, segment, NULL, size);
	}
	if (system_call_failed(start))
		return (int)start;
	*link = (struct link){(struct channel_header *)start, size};
	if (link->header->magic != CHANNEL_MAGIC) {
		link_close(link, 0, 0);
		return -EPROTO;
	}
	system_call(SYS_madvise, start, (long)size, MADV_DONTDUMP, 0, 0, 0);
	link->capacity = link->header->capacity;
	link->settings = link->header->settings;
	STORE(link->header->joined, true);
	return 0;
}

static void unmap(uintptr_t low, uintptr_t high)
{
	if (low < high)
		system_call(SYS_munmap, (long)low, (long)(high - low), 0, 0, 0, 0);
}

/* A span stays until two more sessions have come and gone. */
void link_close(struct link *link, uintptr_t keep_low, uintptr_t keep_high)
{
	static struct {
		uintptr_t low, high;
	} kept[KEPT_SPANS];
	static size_t turn;
	uintptr_t start = (uintptr_t)link->header, end = start + link->mapped;

	if (keep_low >= keep_high) {
		unmap(start, end);
	} else {
		keep_low = align_down(keep_low, page_size);
		keep_high = align_up(keep_high, page_size);
		system_call(SYS_mmap, (long)keep_low, (long)(keep_high - keep_low), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
		unmap(start, keep_low);
		unmap(keep_high, end);
		unmap(kept[turn].low, kept[turn].high);
		kept[turn].low = keep_low;
		kept[turn].high = keep_high;
		turn = (turn + 1) % KEPT_SPANS;
	}
	*link = (struct link){0};
}

/*
 * The window doubles in place. That works only from its true size, which another thread may have doubled and not yet
 * published, so larger sizes are tried too, until the kernel says that the window is not that large.
 */
static bool double_window(struct link *link, uint64_t mapped)
{
	for (uint64_t size = mapped; size < link->capacity; size *= 2) {
		long result = system_call(SYS_mremap, (long)link->header, (long)size, (long)(2 * size), 0, 0, 0);

		if (result == (long)link->header) {
			while (mapped < 2 * size && !SWAP_IF(link->mapped, &mapped, 2 * size))
				;
			return true;
		}
		if (result != -ENOMEM || LOAD(link->mapped) != mapped)
			break;
	}
	return LOAD(link->mapped) != mapped;
}

static bool cover(struct link *link, uint64_t end)
{
	for (uint64_t mapped; (mapped = LOAD(link->mapped)) < MIN(end, link->capacity);)
		if (!double_window(link, mapped))
			return false;
	return true;
}

bool link_cover(struct link *link, uint64_t ahead)
{
	return cover(link, LOAD(link->header->used) + ahead);
}

shared_offset link_take(struct link *link, size_t size)
{
	shared_offset offset = link_cover(link, size) ? channel_take(link->header, link->capacity, size) : 0;

	return offset && cover(link, (uint64_t)offset * SHARED_UNIT + size) ? offset : 0;
}

bool link_is_alive(const struct link *link)
{
	return LOAD(link->header->owner) & FUTEX_TID_MASK;
}

void link_wake_reader(struct link *link)
{
	__atomic_store_n(&link->header->doorbell, 1, __ATOMIC_SEQ_CST);
	system_call(SYS_futex, (long)&link->header->doorbell, FUTEX_WAKE, 1, 0, 0, 0);
}

/* Once one wait has been in vain, no process waits again before the next sign of life. */
bool link_wait(struct link *link, struct patience *patience, uint32_t *word, uint32_t value)
{
	struct channel_header *header = link->header;
	const struct timespec timeout = {0, WAIT_NS};
	uint32_t pulse = LOAD(header->pulse);
	long result;

	if (pulse != patience->pulse)
		*patience = (struct patience){pulse};
	if (patience->waited_ns >= PATIENCE_NS)
		STORE(header->missed_pulse, pulse + 1);
	if (!link_is_alive(link) || LOAD(header->missed_pulse) == pulse + 1)
		return false;
	result = word ? system_call(SYS_futex, (long)word, FUTEX_WAIT, value, (long)&timeout, 0, 0) : -EPERM;
	if (result == -EPERM)
		nap(NAP_NS);
	patience->waited_ns += result == -ETIMEDOUT ? WAIT_NS : NAP_NS;
	return true;
}

static shared_offset take_note(struct link *link)
{
	shared_offset offset = link_take(link, sizeof(struct unprobed_note));

	if (!offset)
		ADD(link->header->dropped, 1);
	return offset;
}

static void post_note(struct link *link, shared_offset offset)
{
	struct unprobed_note *note = link_at(link, offset);

	note->next = LOAD(link->header->notes);
	while (!SWAP_IF(link->header->notes, &note->next, offset))
		;
}

static void note_process(struct link *link, const char *program, const char *reason, bool is_whole)
{
	shared_offset offset = take_note(link);
	struct unprobed_note *note = link_at(link, offset);

	if (!offset)
		return;
	if (!program)
		program = (const char *)getauxval(AT_EXECFN);
	note->process = calling_process();
	if (program)
		memcpy(note->program, program, strnlen(program, sizeof note->program - 1));
	memcpy(note->reason, reason, strnlen(reason, sizeof note->reason - 1));
	note->is_whole = is_whole;
	post_note(link, offset);
}

void link_note_unprobed(struct link *link, const char *program, const char *reason)
{
	note_process(link, program, reason, false);
}

void link_note_hazard(struct link *link, enum hazard hazard)
{
	note_process(link, NULL, hazard_text(hazard), !hazard_hides_calls(hazard));
}

void link_note_doubt(struct link *link, uint32_t function, unsigned doubt)
{
	shared_offset offset = take_note(link);
	struct unprobed_note *note = link_at(link, offset);

	if (!offset)
		return;
	note->function = function;
	note->doubt = doubt;
	post_note(link, offset);
}

void channels_hold(void)
{
	__atomic_fetch_add(&process_state->channel_users, 1, __ATOMIC_SEQ_CST);
}

void channels_release(void)
{
	__atomic_fetch_sub(&process_state->channel_users, 1, __ATOMIC_SEQ_CST);
}
