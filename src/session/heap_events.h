/* What `heap` sends through a lane's ring. */
#pragma once

#include "session/layout.h"

enum heap_event_kind {
	HEAP_ALLOCATED,
	HEAP_ALLOCATED_OR_KNOWN, /* a call inside this one may have told of the same block */
	HEAP_FREED,
	HEAP_RESIZING,	  /* as good as freed, since another thread may get its address before the call returns */
	HEAP_NOT_RESIZED, /* that call has failed */
};

/*
 * A process numbers its events: a free before the allocator sees it, and an allocation once that has returned. So the
 * events of one address are numbered in their true order, whichever threads they come from.
 */
struct heap_event {
	uint64_t number, address, size;
	uint32_t origin; /* of an allocation, its stack's id; of the two about resizing, what tells the thread from
			    others */
	uint32_t kind;
};
