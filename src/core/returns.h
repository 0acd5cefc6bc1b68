/*
 * Return stubs. A probed function is called by a stub, so it returns there. Each stub stands for one return address and
 * one site for good, so the way back to the caller is known without any per-thread state.
 */
#pragma once

#include "arch/arch.h"

/* In return_pool.c. Any hit asks whether its caller is a stub, so their place is known before they are mapped. */
void returns_place(void);
int returns_start(void);

/* The slot of the stub that holds this address, or NULL if it is not in one. */
static inline const struct return_slot *return_slot_at(uintptr_t address)
{
	uintptr_t index = (address - (uintptr_t)return_stubs) / ARCH_STUB_SIZE;

	return index < RETURN_SLOTS ? &return_slots[index] : NULL;
}

static inline uintptr_t real_caller(uintptr_t return_address)
{
	const struct return_slot *slot = return_slot_at(return_address);

	return slot ? slot->caller : return_address;
}

/* Whether a call that is to return to this address already returns through the site. */
bool returns_through(uintptr_t return_address, const struct hot_site *site);

/* The stub for a call, or 0 past a limit. */
uintptr_t return_stub(uintptr_t return_address, const struct hot_site *site);
