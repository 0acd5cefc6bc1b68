#include "agent/engine/unstub.h"

#include "base/hash_map.h"
#include "base/syscalls.h"
#include "core/hit/open_calls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/thread_storage.h"
#include "core/process/snapshot.h"

/* After a tail call from one probed function to another, a stub stands for a stub. */
static uintptr_t past_stubs(uintptr_t address)
{
	while (is_stub_return(address))
		address = real_caller(address);
	return address;
}

static uintptr_t past_signed_stubs(uintptr_t word, uintptr_t cfa)
{
	uintptr_t stub = stub_if_signed(word);

	for (int key = 0; key < 2 && is_stub_return(stub); key++)
		if (arch_sign(stub, cfa, key) == word)
			return arch_sign(past_stubs(stub), cfa, key);
	return word;
}

/* Its thread may return through the word at any moment, and then either value will do. */
static bool unstub(uintptr_t *word, uintptr_t cfa)
{
	uintptr_t before = LOAD(*word), after = ARCH_SIGNS ? past_signed_stubs(before, cfa) : before;

	if (after == before)
		after = past_stubs(before);
	return after != before && SWAP_IF(*word, &before, after);
}

/* Calls that were given their address back keep their records, so they are remembered from one try to the next. */
static struct hash_map unstubbed;

struct unstubbing {
	uintptr_t inner; /* the highest word of the last call, which this thread made from within the next one */
	size_t left;
};

/* A frame ends where the next open call's starts, and within its stack, which must not be made to grow. */
static uintptr_t lowest_word(uintptr_t highest, uintptr_t inner)
{
	const struct mapping *stack = ARCH_RETURN_SLOT_VARIES ? maps_find(snapshot_maps(), highest) : NULL;
	uintptr_t lowest = stack ? highest - MIN(highest - stack->start, FRAME_SEARCHED) : highest;

	return inner <= highest ? MAX(lowest, inner + sizeof inner) : lowest;
}

/*
 * Earlier calls leave copies of their return addresses, so the search goes on past a find. A call that was parked and
 * has none is over.
 */
static void unstub_call(uintptr_t sp, uint64_t key, bool is_parked, void *context)
{
	struct unstubbing *unstubbing = context;
	uintptr_t highest = sp + ARCH_CALL_SP_SLOT, lowest = lowest_word(highest, is_parked ? 0 : unstubbing->inner);
	uint64_t *done = hash_map_put(&unstubbed, sp);
	bool found = false;

	(void)key;
	/* A shadow stack has the stub too, where only its own thread could take it off. */
	for (uintptr_t at = highest; at >= lowest && !arch_has_shadow_stack(); at -= sizeof at) {
		if ((at == highest || (at + sizeof at) % PAGE_MIN == 0) && !is_readable(at))
			break;
		found |= unstub((uintptr_t *)at, highest - ARCH_RETURN_SLOT);
	}
	if (done)
		*done |= found;
	unstubbing->inner = highest;
	unstubbing->left += !is_parked && !(done && *done);
}

size_t unstub_open_calls(void)
{
	struct unstubbing unstubbing = {0};

	for (const struct thread *thread = stub_supply.mapped ? LOAD(threads) : NULL; thread; thread = thread->next) {
		unstubbing.inner = 0;
		if (!thread_is_dead(thread))
			calls_each(thread, unstub_call, &unstubbing);
	}
	return unstubbing.left;
}
