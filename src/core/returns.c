/* The table of return stubs: lock-free, and only ever added to. */
#include "core/returns.h"

#include "base/util.h"
#include "core/runtimes.h"

#define TAIL_CHAIN_MAX 128

/* An interpreter whose opcodes tail-call each other makes chains without end, and must leave stubs for plain calls. */
#define TAIL_SLOTS_MAX (RETURN_SLOTS / 2)

uint32_t return_buckets[RETURN_BUCKETS];
char *return_stubs;
struct return_slot *return_slots;

static uint32_t slots_used = 1, tail_slots_used;

bool returns_through(uintptr_t return_address, const struct hot_site *site)
{
	for (const struct return_slot *slot; (slot = return_slot_at(return_address));
	     return_address = slot->return_address)
		if (slot->site == site)
			return true;
	return false;
}

static bool take(uint32_t *used, uint32_t limit, uint32_t *taken)
{
	*taken = LOAD(*used);
	while (*taken < limit && !SWAP_IF(*used, taken, *taken + 1))
		;
	return *taken < limit;
}

/* Two threads may add the same pair at once. Then both stubs work, and one is never found again. */
static uint32_t add_slot(uint32_t *bucket, uintptr_t return_address, const struct hot_site *site)
{
	const struct return_slot *outer = return_slot_at(return_address);
	struct return_slot *slot;
	uint32_t index;

	if (!outer && runtime_needs(return_address))
		return 0;
	if ((outer && (outer->depth >= TAIL_CHAIN_MAX || !take(&tail_slots_used, TAIL_SLOTS_MAX, &index))) ||
	    !take(&slots_used, RETURN_SLOTS, &index))
		return 0;
	slot = &return_slots[index];
	slot->return_address = return_address;
	slot->site = site;
	slot->caller = real_caller(return_address);
	slot->depth = outer ? outer->depth + 1 : 0;
	slot->next = LOAD(*bucket);
	/* Pairs with the readers' dependent loads: whoever finds the slot finds it filled in. */
	while (!SWAP_IF(*bucket, &slot->next, index * SLOT_SIZE))
		;
	return index;
}

uintptr_t return_stub(uintptr_t return_address, const struct hot_site *site)
{
	uint32_t *bucket = &return_buckets[(return_address + (uintptr_t)site) % RETURN_BUCKETS];
	uint32_t index = LOAD(*bucket) / SLOT_SIZE;

	while (index && (return_slots[index].return_address != return_address || return_slots[index].site != site))
		index = return_slots[index].next / SLOT_SIZE;
	if (!index)
		index = add_slot(bucket, return_address, site);
	return index ? (uintptr_t)return_stubs + (uintptr_t)index * ARCH_STUB_SIZE : 0;
}
