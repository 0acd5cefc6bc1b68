#include "core/unwind/stack_memory.h"

#include "arch/unwinding.h"
#include "base/syscalls.h"
#include "core/hit/thread_storage.h"

#define GROWTH_MAX (64 << 20) /* from one walk to the next; anything further down is taken for another stack */
#define KNOWN_CROSSINGS 1024
#define CONTROL_BLOCK_REACH 2048 /* to either side of the top; the ISAs differ in which side the block is on */
#define THREAD_STACK_MIN 16384
#define THREAD_DATA_MAX (16 << 20) /* what may lie above the top, in the stack's memory */

/*
 * A coroutine's stack may be unmapped at any time, so its bounds cannot be kept. But a frame that once reached into the
 * next page, on a walk that ended well, does so whenever that pc has that stack pointer. These are hashes of such
 * facts, in pairs with the newer first, so that two of one stack do not take turns in one place.
 */
static uint64_t known_crossings[KNOWN_CROSSINGS / 2][2];

/*
 * A thread may have no guard page, and a neighbour that goes away. Its control block has the start and the size of its
 * stack side by side, at a place that depends on glibc's version. Returns that start, or 0.
 */
static uintptr_t find_bottom(uintptr_t top)
{
	uintptr_t low = top - CONTROL_BLOCK_REACH, high = top + CONTROL_BLOCK_REACH, bottom = 0;

	if (!is_readable(low))
		low = align_up(low, PAGE_MIN);
	if (!is_readable(high - sizeof top))
		high = align_down(high - sizeof top, PAGE_MIN);
	for (uintptr_t at = low; at + sizeof top < high; at += sizeof top) {
		uintptr_t start = word_at(at), size = word_at(at + sizeof top);

		if (start < top && size >= THREAD_STACK_MIN && size < start && start + size - top < THREAD_DATA_MAX)
			bottom = MAX(bottom, start);
	}
	return bottom;
}

/* glibc puts a thread's control block at the top of its stack, except for the first thread. */
static void find_top(struct own_stack *stack)
{
	bool is_first = current_tid() == current_pid();
	uintptr_t top = is_first ? main_stack_end : arch_thread_pointer() - UNWIND_THREAD_BIAS;

	stack->hole = is_first ? 0 : find_bottom(top);
	stack->low = align_down(top - 1, PAGE_MIN);
	COMPILER_BARRIER();
	stack->high = align_up(top, PAGE_MIN);
}

/* It goes upwards, since a look below the first thread's stack would make that grow. */
static bool extend_down(struct own_stack *stack, uintptr_t address)
{
	uintptr_t low = align_down(address, PAGE_MIN);

	if (address <= stack->hole || stack->low - low > GROWTH_MAX)
		return false;
	for (uintptr_t page = low; page < stack->low; page += PAGE_MIN) {
		if (!is_readable(page)) {
			stack->hole = page == low ? stack->hole : page;
			return false;
		}
	}
	stack->low = MIN(stack->low, low);
	return true;
}

static bool enter_own_stack(struct stack_memory *memory, uintptr_t address)
{
	struct own_stack *stack = &this_thread.stack;

	if (!stack->high)
		find_top(stack);
	if (address > stack->high - sizeof address || (address < stack->low && !extend_down(stack, address)))
		return false;
	memory->low = align_down(address, PAGE_MIN);
	memory->high = stack->high;
	return true;
}

void stack_memory_start(struct stack_memory *memory, uintptr_t used)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	memory->crossing_count = 0;
	memory->pc = memory->sp = 0;
	memory->go = (struct go_stacks){0};
	memory->started_elsewhere = !enter_own_stack(memory, here);
	if (!memory->started_elsewhere)
		return;
	memory->low = align_down(used, PAGE_MIN);
	memory->high = memory->low + PAGE_MIN;
}

static uint64_t *pair_of(uint64_t crossing)
{
	return known_crossings[hash_word(crossing) % COUNT_OF(known_crossings)];
}

static bool enter_next_page(struct stack_memory *memory)
{
	uint64_t crossing =
		hash_bytes(HASH_SEED, (uintptr_t[]){memory->pc, memory->sp, memory->high}, 3 * sizeof(uintptr_t));

	if (LOAD(pair_of(crossing)[0]) != crossing && LOAD(pair_of(crossing)[1]) != crossing) {
		if (!is_readable(memory->high))
			return false;
		if (memory->pc && memory->crossing_count < CROSSINGS_MAX)
			memory->crossings[memory->crossing_count++] = crossing;
	}
	memory->high += PAGE_MIN;
	return true;
}

bool stack_memory_reach(struct stack_memory *memory, uintptr_t address)
{
	uintptr_t page = align_down(address, PAGE_MIN);

	if (address - page > PAGE_MIN - sizeof address)
		return false;
	/* Otherwise all of that which is in use was in the window, and this may be a neighbour that has gone. */
	if (memory->started_elsewhere && enter_own_stack(memory, address))
		return true;
	if (page == memory->high)
		return enter_next_page(memory);
	if (!is_readable(page))
		return false;
	memory->low = page;
	memory->high = page + PAGE_MIN;
	return true;
}

void stack_memory_confirm(const struct stack_memory *memory)
{
	for (size_t i = 0; i < memory->crossing_count; i++) {
		uint64_t *pair = pair_of(memory->crossings[i]);

		STORE(pair[1], LOAD(pair[0]));
		STORE(pair[0], memory->crossings[i]);
	}
}
