/* Stores the stack of a hit in the channel, once for all hits that have the same. */
#pragma once

#include "agent/collect/writer.h"
#include "session/stacks.h"

/*
 * Finds or adds this hit's stack in the tree at `root`, a place in the channel: `&writer->lane->stacks`, or one that
 * threads share. It works at an entry and at a return, and needs `needs_frames` and `needs_full_path`. If
 * there is no room, it counts a dropped event and returns 0.
 */
shared_offset stack_id(const struct probe_hit *hit, const struct point *point, shared_offset *root);

static inline uint64_t *stack_payload(const struct collector *collector, shared_offset id)
{
	return ((struct stack *)link_at(&collector->link, id))->payload;
}
