/* The agent's memory in a process, and the search for whatever still leads into its code. */
#pragma once

#include "cli/inject/remote_agent.h"
#include "cli/ptrace/address_space.h"

#define REMAINS_MAX 65536 /* the kernel allows a process no more mappings */

struct remains {
	const struct agent_image *file;
	struct agent_range image;
	struct agent_range go_module, go_heap; /* or zeros */
	bool had_go_traps;
	size_t count;
	struct agent_range ranges[REMAINS_MAX]; /* by address, with the image */
};

/* Takes what the agent said at its last detach. The count is 0 if that was nothing. */
void remains_read(struct remains *remains, const struct remote_agent *agent);

/* After that, with no thread stopped. The searches below then pass over that heap. */
void remains_find_go_heap(struct remains *remains, pid_t pid);

bool remains_hold(const struct remains *remains, uintptr_t address);
bool is_agents_code(const struct remains *remains, const struct address_space *space, uintptr_t address);

/* Whether any word in the range could be an address in that code. */
bool range_leads_to_agent(const struct remains *remains, const struct address_space *space, uintptr_t low,
			  uintptr_t high);

/*
 * Whether the process keeps a way into it other than on its threads' chains of calls, as a suspended coroutine may.
 * `stack_pointers` has those of all threads. Memory that is too large to search in time counts.
 */
bool memory_leads_to_agent(const struct remains *remains, struct address_space *space, pid_t tid,
			   const struct vec *stack_pointers);
