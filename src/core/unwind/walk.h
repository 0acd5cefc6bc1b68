/*
 * Lists the program's frames, as it would have them without probes. Most frames are left by a cached rule, which
 * follows only the pc, the stack pointer and the frame pointer. The other registers are worked out when a frame needs
 * one.
 */
#pragma once

#include "core/unwind/rule_cache.h"

struct walk {
	uintptr_t pc, sp, fp;
	bool is_stopped; /* as in struct registers */
	bool knows_sp;
	bool has_ended;
	bool is_cut;	     /* it has ended at a frame whose caller cannot be found */
	bool is_for_naming;  /* each frame is then just past an address in its function, as a return address is */
	bool saw_generated;  /* code that is in no module */
	bool starts_at_site; /* its first frame is no caller, but the Go function that holds the site */
	uint8_t steps_back;

	struct registers last_whole; /* the last frame for which all registers were followed */
	size_t frames_since;
	struct seen_module module;
	struct stack_memory memory;
};

/* Starts at `last_whole`, with `memory` as the caller has set both. */
void walk_start(struct walk *walk);

/* Stores the next frames, nearest first, and returns how many. Fewer than `max` means that there are no more. */
size_t walk_frames(struct walk *walk, uintptr_t *frames, size_t max);
