/* Keeps track of where hops lie: in padding, and in pages of their own at the addresses that puns spell. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A free place for a hop that starts within [low, high], in address space that is ours or unused; or 0. */
uintptr_t hop_page_find(uintptr_t low, uintptr_t high, bool pressed);

/* Makes such a place ours. */
bool hop_page_map(uintptr_t hop);

/* The maps are not read again for each such page. This has them read once, if there were any. */
void hop_pages_show_in_maps(void);

/* Claims last for good, since a thread may be stopped on a hop long after its site was restored. */
enum claim {
	CLAIM_HOP = 1,
	CLAIM_HELD = 2, /* padding that a patch has covered or depended on */
};

bool claim_bytes(uintptr_t address, size_t size, enum claim claim);

/* How many bytes from `address`, up to `size`, have none of these claims. */
size_t unclaimed_bytes(uintptr_t address, size_t size, unsigned claims);

/* Drops the claims in a module that is gone. */
void claims_forget(uintptr_t low, uintptr_t high);
