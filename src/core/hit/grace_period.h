/* How a detach waits for the handlers that are running. */
#pragma once

#include "core/hit/thread_block.h"

#define DETACH_TIMEOUT_SECONDS 5

struct site_set {
	uint64_t bits[TAG_SITES / 64];
};

static inline void site_set_add(struct site_set *set, unsigned tag)
{
	set->bits[tag % TAG_SITES / 64] |= UINT64_C(1) << tag % 64;
}

/* Waits until no thread can still see hooks that were unlinked from these sites. Needs no lock. */
bool threads_wait(const struct site_set *sites, unsigned seconds);

/* Every thread passes a full barrier, and discards the instructions that it has fetched. */
void threads_sync(void);
