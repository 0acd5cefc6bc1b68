/* What the agent keeps for this process alone. A child of any kind of fork finds it zeroed, and a child of vfork()
 * shares it. */
#pragma once

#include <sys/types.h>

#include "agent/engine/threads.h"
#include "session/layout.h"
#include "sys.h"

#define COLLECTORS_MAX 5

struct process_state {
	struct process_id id;
	bool knows_id, is_sure_of_id;
	uint32_t generated_files[COLLECTORS_MAX]; /* see REQUEST_GENERATED */
	uint32_t hazards[COLLECTORS_MAX];	  /* a bit for each that is in the report */
	uint32_t operation_lock;
	uint32_t channel_users; /* threads that use a channel from outside a handler */
	shared_offset call_numbers[COLLECTORS_MAX][SEGMENTS];
	shared_offset common_lanes[COLLECTORS_MAX];	  /* of collect/group_table.c */
	struct start_bucket *open_starts[COLLECTORS_MAX]; /* of collect/open_starts.c */
	_Alignas(64) uint64_t heap_events;		  /* the last number that one was given */
};

extern struct process_state *process_state;

/* Fills in `id` at first need. */
const struct process_state *identified_process(void);

/* Asks the kernel who is calling, which may be a child of vfork(). */
struct process_id calling_process(void);
