/* Finds and keeps track of room for code: for detours near their sites, and for hops at the addresses that puns spell.
 */
#pragma once

#include "arch/arch.h"

/* The start of DETOUR_MAX free bytes within [low, high], as close to `near` as is easy; or 0. */
uintptr_t space_for_detour(uintptr_t low, uintptr_t high, uintptr_t near);

/* Keeps the first `size` of the bytes that space_for_detour() last returned. */
void space_keep_detour(size_t size);

/* A free place for a hop that starts within [low, high], in address space that is ours or unused; or 0. */
uintptr_t space_find_landing(uintptr_t low, uintptr_t high, bool pressed);

/* Makes such a place ours. */
bool space_map_landing(uintptr_t hop);

/* Claims last for good, since a thread may be stopped on a hop long after its site was restored. */
enum claim {
	CLAIM_HOP = 1,
	CLAIM_HELD = 2, /* padding that a patch has covered or depended on */
};

bool space_claim(uintptr_t address, size_t size, enum claim claim);

/* How many bytes from `address`, up to `size`, have none of these claims. */
size_t space_unclaimed(uintptr_t address, size_t size, unsigned claims);

/* Drops the claims in a module that is gone. */
void space_forget(uintptr_t low, uintptr_t high);
