#include "cli/inject/go_heap.h"

#include <signal.h>
#include <unistd.h>

#include "arch/hot.h"
#include "base/util.h"

#define ARENA_BYTES (64 << 20) /* the heap is reserved in these */
#define SIGNAL_STACK_BYTES (32 << 10)
#define SIGNAL_G_IN_M_MAX 256

/* All of the mappings that adjoin this one, if they can be arenas. */
static struct agent_range arenas_around(const struct maps *maps, uintptr_t address)
{
	struct agent_range range = {address, address};
	const struct mapping *mapping;

	while ((mapping = maps_find(maps, range.end)) && !mapping->inode)
		range.end = mapping->end;
	while (!mapping && (mapping = maps_find(maps, range.start - 1)) && !mapping->inode) {
		range.start = mapping->start;
		mapping = NULL;
	}
	return mapping || range.start % ARENA_BYTES || range.end % ARENA_BYTES ? (struct agent_range){0} : range;
}

/* The first thread's `m` is a variable. It points to a `g` that has its signal stack, and that points back. */
struct agent_range go_heap_shown_by(const struct address_space *space, uintptr_t at, uint64_t word)
{
	const struct mapping *mapping = word % sizeof word ? NULL : maps_find(&space->maps, word);
	struct agent_range heap = mapping ? arenas_around(&space->maps, word) : (struct agent_range){0};
	uint64_t g[GO_G_M / sizeof word + 1];

	if (heap.start == heap.end || !space_read(space, word, g, sizeof g) || g[1] - g[0] != SIGNAL_STACK_BYTES ||
	    at - g[COUNT_OF(g) - 1] > SIGNAL_G_IN_M_MAX)
		return (struct agent_range){0};
	return heap;
}

/* A signal's frame describes the stack that it lies on. */
bool is_on_go_signal_stack(const struct address_space *space, uintptr_t sp)
{
	static char bytes[SIGNAL_STACK_BYTES];
	uintptr_t low = align_down(sp, _Alignof(stack_t));
	ssize_t size = pread(space->memory, bytes, sizeof bytes, (off_t)low);
	stack_t stack;

	for (size_t at = 0; (ssize_t)(at + sizeof stack) <= size; at += _Alignof(stack_t)) {
		memcpy(&stack, bytes + at, sizeof stack);
		if (stack.ss_size == SIGNAL_STACK_BYTES && (uintptr_t)stack.ss_sp <= low &&
		    low + at - (uintptr_t)stack.ss_sp < stack.ss_size)
			return true;
	}
	return size <= 0;
}
