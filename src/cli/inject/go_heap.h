/*
 * Go's heap holds its goroutines' stacks, on which no hit runs, and its signal stacks, which are full of what handlers
 * have left, also those of an earlier agent. So it leads into the agent only for a thread that is in a handler.
 */
#pragma once

#include "cli/ptrace/address_space.h"
#include "session/control.h"

/* Takes a word of the Go module's variables. Returns the heap if that word shows where it is, and else no range. */
struct agent_range go_heap_shown_by(const struct address_space *space, uintptr_t at, uint64_t word);

/* For a stack pointer in that heap. */
bool is_on_go_signal_stack(const struct address_space *space, uintptr_t sp);
