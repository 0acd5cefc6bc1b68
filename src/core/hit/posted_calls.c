#include "core/hit/posted_calls.h"

#include "core/hit/return_stubs.h"
#include "core/hit/thread.h"

#define CELLS 16384
#define SLOT_BITS 19
#define STACK_PIECE_BITS 16

_Static_assert(RETURN_SLOTS <= 1 << SLOT_BITS, "a post has room for a slot's index");

/* Whatever moves a call to another thread also orders that thread after its post. */
static struct cell {
	uint64_t post; /* the stack pointer and the chain's slot; or 0 */
	uint32_t epoch;
	uint32_t displaced; /* how many open calls have lost this cell to another */
} cells[CELLS];

/* A stack's frames are neighbours here too, so that threads seldom share a cache line. */
static struct cell *cell_of(uintptr_t sp)
{
	return &cells[(sp / 16 + hash_word(sp >> STACK_PIECE_BITS)) % CELLS];
}

static uint64_t post_at(uintptr_t sp)
{
	return (uint64_t)sp / 8 << SLOT_BITS;
}

static bool is_at(uint64_t post, uintptr_t sp)
{
	return (post ^ post_at(sp)) >> SLOT_BITS == 0;
}

void call_post(uintptr_t sp, const struct watched_call *call)
{
	struct cell *cell = cell_of(sp);
	uint64_t before;

	if (call->chain == call->return_address)
		return;
	before = __atomic_exchange_n(&cell->post, post_at(sp) | (return_slot_at(call->chain) - return_slots),
				     __ATOMIC_ACQ_REL);
	STORE(cell->epoch, call->epoch);
	if (before && !is_at(before, sp))
		ADD(cell->displaced, 1);
}

/* A post that comes between the load and the store has counted ours as displaced, and that count then stands for it. */
static const struct return_slot *take_post(struct cell *cell, uintptr_t sp)
{
	uint64_t post = LOAD(cell->post);

	if (!is_at(post, sp))
		return NULL;
	STORE(cell->post, 0);
	return &return_slots[post % (1 << SLOT_BITS)];
}

static bool take_displaced(struct cell *cell)
{
	uint32_t count = LOAD(cell->displaced);

	while (count && !SWAP_IF(cell->displaced, &count, count - 1))
		;
	return count;
}

void call_unpost(uintptr_t sp, const struct watched_call *call)
{
	if (call->chain != call->return_address && !take_post(cell_of(sp), sp))
		take_displaced(cell_of(sp));
}

static void miss_returns(const struct site *site, uint32_t epoch)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook_is_live(hook) && hook->hot.on_return && LOAD(hook->group->probe->first_watched) <= epoch)
			probe_miss(hook->group->probe);
}

/* A displaced call's chain is not known, so it counts for each probe that watches the exit. */
static void miss_watchers(const struct site *exit)
{
	EACH_HOOK_OF_SITE(exit, hook)
		if (hook_is_live(hook) && hook_is_exit(hook) && hook->group->probe->opts.on_return)
			probe_miss(hook->group->probe);
}

void call_miss_if_posted(struct frame *frame, struct thread *thread)
{
	const struct return_slot *in_place = return_slot_at(frame_return_address(frame));
	uintptr_t sp = frame_call_sp(frame);
	struct cell *cell = cell_of(sp);
	uint32_t epoch = LOAD(cell->epoch);
	const struct return_slot *slot = take_post(cell, sp);
	bool outermost = thread_peek(thread);

	if (!slot && take_displaced(cell))
		miss_watchers((const struct site *)frame->state.site);
	/* A stub that is the return address counts its own. */
	for (; slot && slot != in_place; slot = return_slot_at(slot->return_address))
		miss_returns((const struct site *)slot->site, epoch);
	thread_end_peek(thread, outermost);
}
