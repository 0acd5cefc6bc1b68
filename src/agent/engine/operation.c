#include "agent/engine/operation.h"

#include <sys/auxv.h>

#include "agent/engine/process_state.h"
#include "agent/engine/reserve.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/rehearsal.h"
#include "agent/runtime/sandbox.h"
#include "agent/runtime/thread_layout.h"
#include "base/syscalls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread_storage.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"
#include "core/unwind/read_frame.h"

#define LOCK_NAP_NS 50000
#define RESERVE_BYTES (64 << 10)
#define RESERVE_BYTES_INJECTED (16 << 10) /* which stay after a detach */

static uint64_t signal_mask;
static bool is_running; /* a child that finds this set was forked in the middle of another thread's operation */
static struct thread_state *stopped_thread;
static uint64_t *stopped_mask;

const char *engine_start(const uint64_t *auxv, const struct runtime *described)
{
	const char *why;

	if (process_state)
		return NULL;
	why = loader_view_start(auxv, described);
	if (!why)
		why = thread_layout_find(!unstarted_stack);
	errno_offset = thread_layout.error_number;
	arch_place_thread_word(thread_layout.word);
	if (!why)
		why = arch_init(errno_offset);
	if (why)
		return why;
	for (char **entry = unstarted_stack ? (char **)unstarted_stack + *unstarted_stack + 2 : NULL; entry && *entry;
	     entry++)
		shadow_stack_may_come |=
			starts_with(*entry, "GLIBC_TUNABLES=") && arch_is_shadow_stack_asked_for(*entry);
	if (runtime.hides_unwinder)
		return_stubs_withdraw();
	frames_are_read = runtime.libc == LIBC_MUSL;
	page_size = getauxval(AT_PAGESZ);
	main_stack_end = getauxval(AT_RANDOM);
	reserve_ahead(agent_link_map() || unstarted_stack ? RESERVE_BYTES : RESERVE_BYTES_INJECTED);
	process_state = wiped_memory_take(sizeof *process_state);
	return process_state ? NULL : "it is out of memory, or may not use madvise()";
}

static void take_lock(void)
{
	while (__atomic_exchange_n(&process_state->operation_lock, 1, __ATOMIC_ACQUIRE))
		nap(LOCK_NAP_NS);
}

int operation_run(int (*work)(void *), void *context)
{
	uint64_t blocked = ~SYNCHRONOUS_SIGNALS, mask = 0;
	int result;

	set_signal_mask(SIG_BLOCK, &blocked, &mask);
	probe_mute();
	take_lock();
	if (is_running) {
		result = fail(EBUSY, "it was forked while another thread was loading a library");
	} else {
		is_running = this_thread.in_operation = true;
		signal_mask = mask;
		process_id = current_pid();
		if (stopped_thread == &this_thread)
			snapshot_deny_alone();
		result = work(context);
		snapshot_discard();
		mask = signal_mask;
		is_running = this_thread.in_operation = false;
	}
	STORE(process_state->operation_lock, 0);
	probe_unmute();
	set_signal_mask(SIG_SETMASK, &mask, NULL);
	return result;
}

bool operation_running(void)
{
	return this_thread.in_operation;
}

uint64_t *operation_signal_mask(void)
{
	return stopped_thread == &this_thread ? stopped_mask : &signal_mask;
}

/* The agent is not told of a fork. */
void operation_on_fork(void (*in_child)(void))
{
	(void)in_child;
}

void operations_on_stopped_thread(uint64_t *mask)
{
	stopped_mask = mask;
	stopped_thread = mask ? &this_thread : NULL;
}

/* The agent's dl_iterate_phdr() is its own. */
int iterate_loaded_objects(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
	return dl_iterate_phdr(visit, context);
}
