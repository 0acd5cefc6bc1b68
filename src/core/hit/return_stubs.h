/*
 * Return stubs. A probed function is called by a stub, so it returns there. Each stub stands for one return address and
 * one site for good, so the way back to the caller is known without any per-thread state.
 */
#pragma once

#include "arch/arch.h"
#include "core/hit/assist.h"

/* How many stubs are mapped. If `grow` is set, the hit that takes the stub at `grow_at` calls it. */
extern struct stub_supply {
	uint32_t mapped, grow_at;
	void (*grow)(void);
} stub_supply;

/* Once it is enforced, only calls from the ranges that were added get a stub. Within an operation. */
void compiled_code_add(uintptr_t start, uintptr_t end);
void compiled_code_enforce(void);
void compiled_code_forget(uintptr_t low, uintptr_t high);

/* From now on no call gets a stub, so those that are not watched are missed. Returns false if that was so already. */
bool return_stubs_withdraw(void);
bool return_stubs_are_withdrawn(void);

/* What this process asks of every function, whatever its modules are. */
static inline enum exit_need own_exit_need(void)
{
	if (return_stubs_are_withdrawn() || !arch_allows_stubs())
		return EXITS_NEEDED;
	return must_suit_shadow_stack() ? EXITS_WANTED : EXITS_UNWANTED;
}

/* Whether a call with this return address may be given a stub for it. */
bool return_stub_is_allowed(uintptr_t return_address);

/*
 * A task that runs beside its parent on the same TLS would share that one's open calls. If clone() makes one with these
 * flags, every later call counts as missed. Returns whether that is news.
 */
bool returns_end_for_clone(uint64_t flags);
bool returns_have_ended(void);

#define STUB_POOL_BYTES ((size_t)RETURN_SLOTS * ARCH_STUB_SIZE)

/* The slot of the stub that holds this address, or NULL if it is not in one. */
static inline const struct return_slot *return_slot_at(uintptr_t address)
{
	uintptr_t index = (address - (uintptr_t)return_stubs) / ARCH_STUB_SIZE;

	return index < RETURN_SLOTS ? &return_slots[index] : NULL;
}

#define FRAME_SEARCHED (1 << 20) /* below a call's stack pointer, where a link register may have been saved */

/* Whether any word, as from a stack, is where a stub's call returns to. */
static inline bool is_stub_return(uintptr_t word)
{
	uintptr_t offset = word - (uintptr_t)return_stubs, index = offset / ARCH_STUB_SIZE;

	return index < stub_supply.mapped && offset % ARCH_STUB_SIZE == ARCH_STUB_RETURN && return_slots[index].caller;
}

/* The address in the pool that a signed word would stand for. A signature leaves the low half alone. */
static inline uintptr_t stub_if_signed(uintptr_t word)
{
	return (uintptr_t)return_stubs + (uint32_t)(word - (uintptr_t)return_stubs);
}

/* The slots from one return address of a chain of tail calls down to another, which may be 0. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `slot` is a name */
#define EACH_SLOT(first, end, slot)                                                                  \
	for (const struct return_slot *slot = (first) == (end) ? NULL : return_slot_at(first); slot; \
	     slot = slot->return_address == (end) ? NULL : return_slot_at(slot->return_address))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uintptr_t real_caller(uintptr_t return_address)
{
	const struct return_slot *slot = return_slot_at(return_address);

	return slot ? slot->caller : return_address;
}

/* Whether a call that is to return to this address already returns through the site. */
bool returns_through(uintptr_t return_address, const struct hot_site *site);

/* The stub for a call, or 0 past a limit. */
uintptr_t return_stub(uintptr_t return_address, const struct hot_site *site);

/* The same for a watched call, which only keeps it in its record. The fast routines never find such a one. */
uintptr_t return_stub_to_keep(uintptr_t return_address, const struct hot_site *site);

/* Whether either has made one. */
bool return_stub_exists(uintptr_t return_address, const struct hot_site *site);
