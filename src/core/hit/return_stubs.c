/* The table of return stubs: lock-free, and only ever added to. */
#include "core/hit/return_stubs.h"

#include <sched.h>

#include "base/util.h"

#define TAIL_CHAIN_MAX 128
#define COMPILED_RANGES_MAX 2048

/* An interpreter whose opcodes tail-call each other makes chains without end, and must leave stubs for plain calls. */
#define TAIL_SLOTS_MAX (RETURN_SLOTS / 2)

uint32_t return_buckets[RETURN_BUCKETS];
char *return_stubs = NO_RETURN_STUBS;
struct return_slot *return_slots;
struct stub_supply stub_supply;

/*
 * Where calls may get a stub, in a process whose runtime walks its own stack. Hits
 * read it without a lock, so a range keeps its place and its start, and is emptied when its module goes.
 */
static struct {
	bool matters;
	size_t count;
	struct compiled_range {
		uintptr_t start, size;
	} ranges[COMPILED_RANGES_MAX];
} compiled_code;

static uint32_t slots_used = 1, tail_slots_used;
static bool withdrawn, ended;

/* Calls from a range for which there is no room count as missed. */
void compiled_code_add(uintptr_t start, uintptr_t end)
{
	size_t i = 0;

	while (i < compiled_code.count && compiled_code.ranges[i].start != start)
		i++;
	if (i == COMPILED_RANGES_MAX || start == end)
		return;
	if (i == compiled_code.count)
		compiled_code.ranges[i].start = start;
	STORE(compiled_code.ranges[i].size, end - start);
	STORE(compiled_code.count, MAX(compiled_code.count, i + 1));
}

void compiled_code_enforce(void)
{
	STORE(compiled_code.matters, true);
}

void compiled_code_forget(uintptr_t low, uintptr_t high)
{
	for (size_t i = 0; i < compiled_code.count; i++)
		if (compiled_code.ranges[i].start >= low && compiled_code.ranges[i].start < high)
			STORE(compiled_code.ranges[i].size, 0);
}

static bool is_generated_code(uintptr_t return_address)
{
	if (!LOAD(compiled_code.matters))
		return false;
	for (size_t i = 0, count = LOAD(compiled_code.count); i < count; i++)
		if (return_address - 1 - compiled_code.ranges[i].start < LOAD(compiled_code.ranges[i].size))
			return false;
	return true;
}

/* The slots stay, for the calls that are open. */
bool return_stubs_withdraw(void)
{
	if (__atomic_exchange_n(&withdrawn, true, __ATOMIC_SEQ_CST))
		return false;
	for (size_t i = 0; i < RETURN_BUCKETS; i++)
		if (LOAD(return_buckets[i]))
			STORE(return_buckets[i], 0);
	return true;
}

bool returns_end_for_clone(uint64_t flags)
{
	if ((flags & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS)) != CLONE_VM ||
	    __atomic_exchange_n(&ended, true, __ATOMIC_SEQ_CST))
		return false;
	return_stubs_withdraw();
	return true;
}

bool returns_have_ended(void)
{
	return LOAD(ended);
}

bool return_stubs_are_withdrawn(void)
{
	return LOAD(withdrawn);
}

bool return_stub_is_allowed(uintptr_t return_address)
{
	return !LOAD(withdrawn) && (return_slot_at(return_address) || !is_generated_code(return_address));
}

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

	if ((outer && (outer->depth >= TAIL_CHAIN_MAX || !take(&tail_slots_used, TAIL_SLOTS_MAX, &index))) ||
	    !take(&slots_used, LOAD(stub_supply.mapped), &index))
		return 0;
	if (stub_supply.grow && index == LOAD(stub_supply.grow_at))
		stub_supply.grow();
	slot = &return_slots[index];
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): with no pool, no slot is taken */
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

static ALWAYS_INLINE uint32_t *bucket_of(uintptr_t return_address, const struct hot_site *site, bool is_kept)
{
	return &return_buckets[(return_address + (uintptr_t)site + is_kept) % RETURN_BUCKETS];
}

static ALWAYS_INLINE uint32_t find_slot(const uint32_t *bucket, uintptr_t return_address, const struct hot_site *site)
{
	uint32_t index = LOAD(*bucket) / SLOT_SIZE;

	while (index && (return_slots[index].return_address != return_address || return_slots[index].site != site))
		index = return_slots[index].next / SLOT_SIZE;
	return index;
}

bool return_stub_exists(uintptr_t return_address, const struct hot_site *site)
{
	return find_slot(bucket_of(return_address, site, false), return_address, site) ||
	       find_slot(bucket_of(return_address, site, true), return_address, site);
}

static ALWAYS_INLINE uintptr_t find_stub(uintptr_t return_address, const struct hot_site *site, bool is_kept)
{
	uint32_t *bucket = bucket_of(return_address, site, is_kept);
	uint32_t index = find_slot(bucket, return_address, site);

	if (!index && (is_kept || return_stub_is_allowed(return_address)))
		index = add_slot(bucket, return_address, site);
	return index ? (uintptr_t)return_stubs + (uintptr_t)index * ARCH_STUB_SIZE : 0;
}

uintptr_t return_stub(uintptr_t return_address, const struct hot_site *site)
{
	return find_stub(return_address, site, false);
}

uintptr_t return_stub_to_keep(uintptr_t return_address, const struct hot_site *site)
{
	return LOAD(ended) ? 0 : find_stub(return_address, site, true);
}
