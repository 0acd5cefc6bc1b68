#include "core/patch/detour_allocator.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/util.h"
#include "core/patch/fresh_code.h"
#include "core/patch/heap_room.h"
#include "core/process/snapshot.h"

#define CHUNK_MAX (1UL << 20)
#ifdef AGENT
#define CHUNK_FIRST (16UL << 10) /* and each further one twice as much */
#else
#define CHUNK_FIRST CHUNK_MAX
#endif
#define STACK_ROOM_MAX (1UL << 32)
#define STACK_GUARD (16UL << 20)

struct chunk {
	uintptr_t next, end;
};

static struct vec chunks;
static struct chunk *last_chunk;

uintptr_t stack_floor(void)
{
	static uintptr_t floor;
	static uint64_t operation;
	struct rlimit limit = {0};

	if (operation == snapshot_number())
		return floor;
	operation = snapshot_number();
	getrlimit(RLIMIT_STACK, &limit);
	floor = UINT64_C(1) << 47;
	VEC_EACH(&snapshot_maps()->mappings, const struct mapping, mapping) {
		uintptr_t room = MIN(limit.rlim_cur, STACK_ROOM_MAX) + STACK_GUARD;

		/* An emulator's stack is a plain mapping, with libraries above it. */
		if (strcmp(mapping->path, "[stack]") == 0 && mapping->end > room &&
		    !((const struct mapping *)maps_next(snapshot_maps(), mapping->end) && mapping[1].inode))
			floor = MIN(mapping->start, mapping->end - room);
	}
	return floor;
}

struct candidate {
	uintptr_t address, cost;
};

static int by_cost(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->cost, ((const struct candidate *)b)->cost);
}

/*
 * The edge of a gap may be taken after all: by another thread, or by a mapping that qemu-user leaves out of the list
 * when pages are large. So its middle is the last resort.
 */
static bool add_candidates(struct vec *candidates, struct candidate best, uintptr_t first, uintptr_t last)
{
	struct candidate both[] = {best, {align_down(first + (last - first) / 2, page_size), UINTPTR_MAX}};

	return vec_append(candidates, both, sizeof both);
}

/* The nearest place in each gap, on both sides; in the gap that the heap grows into, the farthest. */
static bool list_candidates(struct vec *candidates, uintptr_t low, uintptr_t high, uintptr_t near, size_t size)
{
	uintptr_t heap = (uintptr_t)sbrk(0), gap_start = 0;
	const struct maps *maps = snapshot_maps();

	high = MIN(high, stack_floor());
	for (const struct mapping *mapping = maps_next(maps, 0); gap_start < high;
	     mapping = maps_next(maps, gap_start)) {
		uintptr_t first = align_up(MAX(gap_start, MAX(low, LOWEST)), page_size);
		uintptr_t end = align_down(mapping ? MIN(mapping->start, high) : high, page_size);
		bool is_heap = heap + page_size > gap_start && heap < end;
		struct candidate candidate = {first < near || is_heap ? end - size : first, 0};

		if (is_heap && heap_needs_all_room())
			first = MAX(first, align_up(heap_room_end(heap, false), page_size));
		else if (is_heap && first >= near)
			candidate.address =
				MAX(first, MIN(candidate.address, align_up(heap + 2 * HEAP_ROOM, page_size)));
		candidate.cost = distance(candidate.address, near);
		if (first < end && end - first >= size && !add_candidates(candidates, candidate, first, end - size))
			return false;
		gap_start = mapping ? mapping->end : high;
	}
	return vec_sort(candidates, sizeof(struct candidate), by_cost);
}

static uintptr_t map_near(uintptr_t low, uintptr_t high, uintptr_t near, size_t size)
{
	struct vec candidates = {0};
	uintptr_t address = 0;

	if (!snapshot_maps_error() && list_candidates(&candidates, low, high, near, size))
		VEC_EACH(&candidates, const struct candidate, candidate)
			if (!address && fresh_code_map(candidate->address, size))
				address = candidate->address;
	vec_free(&candidates);
	if (!address || !snapshot_maps_add_code(address, size))
		snapshot_maps_changed();
	return address;
}

static bool fits(const struct chunk *chunk, uintptr_t low, uintptr_t high)
{
	return chunk->end - chunk->next >= DETOUR_MAX && chunk->next >= low && chunk->next + DETOUR_MAX <= high;
}

#if ARCH_POOL_MARGIN
/* The last resort, for the libraries next to ours when thread stacks have taken all that lay beyond them. */
static bool map_margin(struct chunk *chunk, uintptr_t low, uintptr_t high)
{
	static bool taken[2];
	size_t pool_size = RETURN_POOL_ALIGN + (size_t)RETURN_SLOTS * (ARCH_STUB_SIZE + SLOT_SIZE);

	for (int above = 0; above < 2; above++) {
		uintptr_t start = (uintptr_t)arch_return_pool + (above ? pool_size : -(size_t)ARCH_POOL_MARGIN);

		*chunk = (struct chunk){align_up(start, page_size), align_down(start + ARCH_POOL_MARGIN, page_size)};
		if (taken[above] || !fits(chunk, low, high))
			continue;
		taken[above] = mmap((void *)chunk->next, chunk->end - chunk->next, PROT_READ | PROT_EXEC,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
		snapshot_maps_changed();
		return taken[above];
	}
	return false;
}
#endif

static size_t next_chunk_size(void)
{
	size_t size = MAX(CHUNK_FIRST, page_size);

	for (size_t made = 1; made < VEC_COUNT(&chunks, struct chunk) && size < CHUNK_MAX; made++)
		size *= 2;
	return size;
}

static size_t smaller_chunk(size_t size)
{
	return size > page_size ? MAX(size / 16, page_size) : 0;
}

uintptr_t detour_space_find(uintptr_t low, uintptr_t high, uintptr_t near)
{
	static uintptr_t barren_low, barren_high;
	static uint64_t barren_operation;

	if (last_chunk && fits(last_chunk, low, high))
		return last_chunk->next;
	VEC_EACH(&chunks, struct chunk, chunk)
		if (fits(chunk, low, high))
			return (last_chunk = chunk)->next;
	/* A batch of thousands of neighbours must not search in vain for each. */
	if (barren_operation == snapshot_number() && low + CHUNK_MAX / 16 >= barren_low &&
	    high <= barren_high + CHUNK_MAX / 16)
		return 0;
	last_chunk = VEC_PUSH(&chunks, struct chunk);
	for (size_t size = next_chunk_size(); last_chunk && size; size = smaller_chunk(size)) {
		last_chunk->next = map_near(low, high, near, size);
		last_chunk->end = last_chunk->next + size;
		if (last_chunk->next)
			return last_chunk->next;
	}
#if ARCH_POOL_MARGIN
	if (last_chunk && map_margin(last_chunk, low, high))
		return last_chunk->next;
#endif
	chunks.size -= last_chunk ? sizeof *last_chunk : 0;
	last_chunk = NULL;
	barren_low = low;
	barren_high = high;
	barren_operation = snapshot_number();
	return 0;
}

void detour_space_keep(uintptr_t end)
{
	last_chunk->next = align_up(end, ARCH_DETOUR_ALIGN);
}
