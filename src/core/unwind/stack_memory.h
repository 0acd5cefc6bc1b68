/*
 * Reads memory for a walk of the stack. A damaged stack or a wrong unwind table may lead anywhere, so nothing is read
 * until it is known to be readable. The kernel is asked once for each page of a thread's stack.
 */
#pragma once

#include "base/util.h"

#define CROSSINGS_MAX 8

struct stack_memory {
	uintptr_t low, high;	/* the window: all of it can be read */
	bool started_elsewhere; /* than on the thread's own stack */
	uintptr_t pc, sp;	/* the frame that reads; `pc` is 0 if its reads say nothing about later ones */

	/* Where this walk went on to the next page of a stack that is not the thread's own. */
	uint64_t crossings[CROSSINGS_MAX];
	size_t crossing_count;

	/* For go_frames.c. */
	struct go_stacks {
		uintptr_t g;	       /* the runtime's record of the stack that the walk was last on, or 0 */
		uintptr_t callback_sp; /* on the thread's stack, once the walk has passed a call from C */
		bool is_scheduling;
	} go;
};

/* `used` is an address on the current stack, above the caller's frame. */
void stack_memory_start(struct stack_memory *memory, uintptr_t used);

/* Moves the window to a word that is not in it. Returns false if that cannot be read. */
bool stack_memory_reach(struct stack_memory *memory, uintptr_t address);

/* For a walk that came to a proper end, and so was on a real stack all the way. */
void stack_memory_confirm(const struct stack_memory *memory);

static inline bool stack_memory_holds(const struct stack_memory *memory, uintptr_t address)
{
	return address - memory->low <= memory->high - memory->low - sizeof address;
}

__attribute__((no_sanitize("address", "thread", "alignment"))) static inline uintptr_t word_at(uintptr_t address)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the window */
	return *(const volatile uintptr_t *)address;
}

static inline bool stack_memory_read(struct stack_memory *memory, uintptr_t address, uintptr_t *word)
{
	if (!stack_memory_holds(memory, address) && !stack_memory_reach(memory, address))
		return false;
	*word = word_at(address);
	return true;
}
