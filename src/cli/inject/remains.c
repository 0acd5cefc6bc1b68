/*
 * Detours may lie at addresses that are also common numbers, text that overwrites part of a pointer may spell an
 * address in the agent, and stacks are full of what earlier hits left there. So a word counts only if it is a return
 * stub's or a way into the agent's own code, or if a signal's frame holds it; and of a thread's stack, only such frames
 * are looked at.
 */
#include "cli/inject/remains.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "cli/inject/go_heap.h"
#include "cli/ptrace/remote_stack.h"
#include "cli/ptrace/thread_status.h"
#include "session/clock.h"

#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1) /* a signature lies above them */
#define PIECE_BYTES (256 << 10)
#define PAGES_AT_ONCE 4096
#define PAGE_IS_USED (UINT64_C(3) << 62) /* in memory or in swap, as /proc/PID/pagemap says */
#define SIGNAL_FRAME_REACH 1024		 /* from a handler's return address to the registers that it goes back to */
#define GUARD_MAX (1 << 20)
#define SEARCH_NS (2 * SECOND)

struct search {
	const struct remains *remains;
	const struct address_space *space;
	int pagemap;
	uint64_t deadline;
	bool (*finds)(struct search *search, uintptr_t at, uint64_t word);
	uintptr_t guard, mapping_end, previous, stack_end; /* of find_stack_end() */
	struct agent_range go_heap;
	struct hash_map signal_returns; /* for each code address that was looked at, 1 + whether it is one */
};

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct agent_range *)a)->start, ((const struct agent_range *)b)->start);
}

void remains_read(struct remains *remains, const struct remote_agent *agent)
{
	size_t count = agent->control.range_count;

	remains->count = 0;
	if (!count || count >= REMAINS_MAX ||
	    !borrowed_read(agent->thread, agent->control.ranges, remains->ranges, count * sizeof *remains->ranges))
		return;
	remains->image = remains->ranges[count] = (struct agent_range){agent->base, agent->base + agent->image->size};
	remains->file = agent->image;
	remains->count = count + 1;
	remains->go_module = agent->control.go_module;
	remains->had_go_traps = agent->control.had_go_traps;
	qsort(remains->ranges, remains->count, sizeof *remains->ranges, by_start);
}

static int by_holding(const void *address, const void *item)
{
	const struct agent_range *range = item;

	return *(const uintptr_t *)address < range->start ? -1 : *(const uintptr_t *)address >= range->end;
}

bool remains_hold(const struct remains *remains, uintptr_t address)
{
	return address >= remains->ranges[0].start && address < remains->ranges[remains->count - 1].end &&
	       bsearch(&address, remains->ranges, remains->count, sizeof *remains->ranges, by_holding);
}

static bool is_code(const struct address_space *space, uintptr_t address)
{
	const struct mapping *mapping = maps_find(&space->maps, address);

	return mapping && mapping->protection & PROT_EXEC;
}

bool is_agents_code(const struct remains *remains, const struct address_space *space, uintptr_t address)
{
	return remains_hold(remains, address & ADDRESS_BITS) && is_code(space, address & ADDRESS_BITS);
}

/* Memory that has gone meanwhile holds nothing. */
static bool search_words(struct search *search, uintptr_t low, uintptr_t high)
{
	static uint64_t words[PIECE_BYTES / sizeof(uint64_t)];

	for (uintptr_t at = align_down(low, sizeof *words); at < high; at += sizeof words) {
		ssize_t size = pread(search->space->memory, words, MIN(high - at, sizeof words), (off_t)at);

		for (ssize_t i = 0; i < size / (ssize_t)sizeof *words; i++)
			if (search->finds(search, at + i * sizeof *words, words[i]))
				return true;
		if (clock_ns() > search->deadline)
			return true;
	}
	return false;
}

/* Reading a page that was never touched would give the process page tables for it. */
static bool search_used_pages(struct search *search, uintptr_t low, uintptr_t high)
{
	static uint64_t pages[PAGES_AT_ONCE];
	size_t page = sysconf(_SC_PAGESIZE);

	for (uintptr_t at = align_down(low, page); at < high; at += PAGES_AT_ONCE * page) {
		size_t count = MIN((high - at + page - 1) / page, PAGES_AT_ONCE), size = count * sizeof *pages;

		if (pread(search->pagemap, pages, size, (off_t)(at / page * sizeof *pages)) != (ssize_t)size)
			memset(pages, 0xff, size);
		for (size_t first = 0, end = 0; first < count; first = ++end) {
			while (end < count && pages[end] & PAGE_IS_USED &&
			       !remains_hold(search->remains, at + end * page))
				end++;
			if (end > first &&
			    search_words(search, MAX(low, at + first * page), MIN(high, at + end * page)))
				return true;
		}
		if (clock_ns() > search->deadline)
			return true;
	}
	return false;
}

static bool find_code_address(struct search *search, uintptr_t at, uint64_t word)
{
	(void)at;
	return is_agents_code(search->remains, search->space, word);
}

static int open_pagemap(pid_t tid)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/pagemap", tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool find_go_heap(struct search *search, uintptr_t at, uint64_t word)
{
	search->go_heap = go_heap_shown_by(search->space, at, word);
	return search->go_heap.end;
}

void remains_find_go_heap(struct remains *remains, pid_t pid)
{
	struct address_space space;
	struct search search = {remains, &space, -1, clock_ns() + SEARCH_NS, find_go_heap};

	if (!remains->count || !remains->go_module.end)
		return;
	if (space_open(pid, &space)) {
		search.pagemap = open_pagemap(live_thread(pid));
		VEC_EACH(&space.maps.mappings, const struct mapping, mapping)
			if (mapping->protection & PROT_WRITE && !search.go_heap.end &&
			    mapping->start < remains->go_module.end && mapping->end > remains->go_module.start)
				search_used_pages(&search, MAX(mapping->start, remains->go_module.start),
						  MIN(mapping->end, remains->go_module.end));
	}
	if (search.pagemap >= 0)
		close(search.pagemap);
	space_close(&space);
	remains->go_heap = search.go_heap;
}

bool range_leads_to_agent(const struct remains *remains, const struct address_space *space, uintptr_t low,
			  uintptr_t high)
{
	if (!by_holding(&low, &remains->go_heap))
		return is_on_go_signal_stack(space, low);
	return remains_hold(remains, low) ||
	       search_words(&(struct search){remains, space, -1, clock_ns() + SEARCH_NS, find_code_address}, low, high);
}

static bool is_signal_return(struct search *search, uintptr_t address)
{
	uint64_t *known = is_code(search->space, address) ? hash_map_put(&search->signal_returns, address) : NULL;

	if (known && !*known)
		*known = 1 + is_signal_return_at(search->space, address);
	return known && *known > 1;
}

static bool follows_signal_return(struct search *search, uintptr_t at)
{
	uint64_t before[SIGNAL_FRAME_REACH / sizeof(uint64_t)];

	if (space_read(search->space, at - sizeof before, before, sizeof before))
		for (size_t i = 0; i < COUNT_OF(before); i++)
			if (is_signal_return(search, before[i] & ADDRESS_BITS))
				return true;
	return false;
}

static bool find_interrupted_code(struct search *search, uintptr_t at, uint64_t word)
{
	return find_code_address(search, at, word) && follows_signal_return(search, at);
}

static bool find_way_in(struct search *search, uintptr_t at, uint64_t word)
{
	const struct remains *remains = search->remains;
	uintptr_t address = word & ADDRESS_BITS;

	return find_code_address(search, at, word) &&
	       (agent_image_has_way_in(remains->file, address - remains->image.start) ||
		past_return_stub(search->space, address) != address || follows_signal_return(search, at));
}

/* glibc keeps a thread's descriptor at the top of its stack, and in that the stack's start and size. */
static bool find_stack_end(struct search *search, uintptr_t at, uint64_t word)
{
	uintptr_t end = search->guard + word;

	if (search->previous == search->guard && end > at && end <= search->mapping_end)
		search->stack_end = end;
	search->previous = word;
	return search->stack_end;
}

/* The end of the thread's stack that the mapping starts with, or else its start. The thread may have exited. */
static uintptr_t stack_end_in(struct search *search, const struct mapping *mapping)
{
	const struct mapping *guard = maps_find(&search->space->maps, mapping->start - 1);

	if (strcmp(mapping->path, "[stack]") == 0)
		return mapping->end;
	if (!guard || guard->protection || guard->inode || guard->end - guard->start > GUARD_MAX)
		return mapping->start;
	search->finds = find_stack_end;
	search->guard = guard->start;
	search->mapping_end = mapping->end;
	search->previous = search->stack_end = 0;
	search_used_pages(search, mapping->start, mapping->end);
	return MAX(search->stack_end, mapping->start);
}

static uintptr_t lowest_within(const struct vec *addresses, struct agent_range range, size_t *count)
{
	uintptr_t lowest = range.end;

	VEC_EACH(addresses, const uintptr_t, address)
		if (!by_holding(address, &range)) {
			lowest = MIN(lowest, *address);
			++*count;
		}
	return lowest;
}

/* A stack that no thread is on is a dead thread's, unless some thread has left its own for a coroutine's. */
static bool search_memory(struct search *search, const struct vec *stack_pointers, struct vec *idle_stacks)
{
	size_t on_own_stacks = 0;

	VEC_EACH(&search->space->maps.mappings, const struct mapping, mapping) {
		struct agent_range stack = {mapping->start};
		uintptr_t sp;

		if (mapping->shared || !(mapping->protection & PROT_WRITE) ||
		    !by_holding(&mapping->start, &search->remains->go_heap))
			continue;
		stack.end = stack_end_in(search, mapping);
		sp = lowest_within(stack_pointers, stack, &on_own_stacks);
		if (sp == stack.end && !vec_append(idle_stacks, &stack, sizeof stack))
			return true;
		search->finds = find_interrupted_code;
		if (search_used_pages(search, sp, stack.end))
			return true;
		search->finds = find_way_in;
		if (search_used_pages(search, stack.end, mapping->end))
			return true;
	}
	if (on_own_stacks < VEC_COUNT(stack_pointers, uintptr_t))
		VEC_EACH(idle_stacks, const struct agent_range, stack)
			if (search_used_pages(search, stack->start, stack->end))
				return true;
	return false;
}

bool memory_leads_to_agent(const struct remains *remains, struct address_space *space, pid_t tid,
			   const struct vec *stack_pointers)
{
	struct search search = {remains, space, .deadline = clock_ns() + SEARCH_NS};
	struct vec idle_stacks = {0};
	bool found;

	search.pagemap = open_pagemap(tid);
	found = search_memory(&search, stack_pointers, &idle_stacks);
	if (search.pagemap >= 0)
		close(search.pagemap);
	hash_map_free(&search.signal_returns);
	vec_free(&idle_stacks);
	return found;
}
