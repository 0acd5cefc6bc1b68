#include "core/patch/hop_allocator.h"

#include <unistd.h>

#include "arch/arch.h"
#include "base/hash_map.h"
#include "base/util.h"
#include "core/patch/detour_allocator.h"
#include "core/patch/fresh_code.h"
#include "core/patch/heap_room.h"
#include "core/process/snapshot.h"

#define HOP_PAGES_MAX 20000 /* each may be a mapping, of which a process gets 65,530 */
#define REGION_SHIFT 24
#define CLAIM_SPAN 32

static struct hash_map hop_pages;	/* the set of them */
static struct hash_map newest_hop_page; /* by region, for wide searches */
static struct hash_map claims_by_span;	/* CLAIM_HOP in the low half, CLAIM_HELD in the high */
static bool has_unlisted_pages;

static uint32_t claimed_in(uintptr_t span, unsigned claims)
{
	uint64_t bits = hash_map_get(&claims_by_span, span);

	return (claims & CLAIM_HOP ? bits : 0) | (claims & CLAIM_HELD ? bits >> CLAIM_SPAN : 0);
}

size_t unclaimed_bytes(uintptr_t address, size_t size, unsigned claims)
{
	for (uintptr_t at = address; at < address + size; at = align_down(at + CLAIM_SPAN, CLAIM_SPAN)) {
		uint32_t bits = claimed_in(at / CLAIM_SPAN, claims) >> at % CLAIM_SPAN;

		if (bits)
			return MIN(at + __builtin_ctz(bits) - address, size);
	}
	return size;
}

bool claim_bytes(uintptr_t address, size_t size, enum claim claim)
{
	for (uintptr_t at = address, end; at < address + size; at = end) {
		uint64_t *bits = hash_map_put(&claims_by_span, at / CLAIM_SPAN);

		if (!bits)
			return false;
		end = MIN(address + size, align_down(at + CLAIM_SPAN, CLAIM_SPAN));
		*bits |= ((UINT64_C(1) << (end - at)) - 1)
			 << (at % CLAIM_SPAN + (claim == CLAIM_HELD ? CLAIM_SPAN : 0));
	}
	return true;
}

void claims_forget(uintptr_t low, uintptr_t high)
{
	VEC_EACH(&claims_by_span.entries, struct hash_map_entry, entry)
		if (entry->key * CLAIM_SPAN >= low && entry->key * CLAIM_SPAN < high)
			entry->value = 0;
}

/* A hop lies within one page. */
static uintptr_t free_in_page(uintptr_t page, uintptr_t low, uintptr_t high)
{
	high = MIN(high, page + page_size - ARCH_HOP_SIZE);
	for (uintptr_t at = MAX(low, page); at <= high;) {
		size_t free = unclaimed_bytes(at, ARCH_HOP_SIZE, CLAIM_HOP);

		if (free == ARCH_HOP_SIZE)
			return at;
		at += free + 1;
	}
	return 0;
}

struct heap_room {
	uintptr_t start, size;
};

/* A hard site asks hundreds of times. */
static struct heap_room heap_room(bool pressed)
{
	static struct heap_room known[2];
	static uint64_t known_in[2];
	struct heap_room *room = &known[pressed];

	if (known_in[pressed] != snapshot_number()) {
		room->start = align_down((uintptr_t)sbrk(0), page_size);
		room->size = heap_room_end(room->start, pressed) - room->start;
		known_in[pressed] = snapshot_number();
	}
	return *room;
}

/* The first page in the range that nothing uses or is going to. */
static uintptr_t unused_page(uintptr_t page, uintptr_t high, bool pressed)
{
	struct heap_room heap = heap_room(pressed);

	if (snapshot_maps_error() || hop_pages.count >= HOP_PAGES_MAX)
		return 0;
	while (page <= high && page < stack_floor()) {
		const struct mapping *mapping = maps_find(snapshot_maps(), page);

		if (mapping)
			page = mapping->end;
		else if (page - heap.start < heap.size)
			page = heap.start + heap.size;
		else if (hash_map_get(&hop_pages, page) || maps_lie_at(snapshot_maps(), page))
			page += page_size;
		else
			return page;
	}
	return 0;
}

uintptr_t hop_page_find(uintptr_t low, uintptr_t high, bool pressed)
{
	uintptr_t hop = 0, page;

	low = MAX(low, LOWEST);
	if (high - low <= 1 << 16) {
		for (page = align_down(low, page_size); !hop && page <= high; page += page_size)
			hop = hash_map_get(&hop_pages, page) ? free_in_page(page, low, high) : 0;
	} else {
		for (uintptr_t region = low >> REGION_SHIFT; !hop && region <= high >> REGION_SHIFT; region++)
			hop = (page = hash_map_get(&newest_hop_page, region + 1)) ? free_in_page(page, low, high) : 0;
	}
	for (page = align_down(low, page_size); !hop && (page = unused_page(page, high, pressed)); page += page_size)
		hop = free_in_page(page, low, high);
	return hop;
}

bool hop_page_map(uintptr_t hop)
{
	uintptr_t page = align_down(hop, page_size);
	uint64_t *mapped = hash_map_put(&hop_pages, page),
		 *newest = hash_map_put(&newest_hop_page, (page >> REGION_SHIFT) + 1);

	if (!mapped || !newest)
		return false;
	if (*mapped)
		return true;
	if (!fresh_code_map(page, page_size)) {
		/* Another thread may have taken it since we looked. */
		snapshot_maps_changed();
		return false;
	}
	*mapped = 1;
	*newest = page;
	has_unlisted_pages |= !snapshot_maps_add_code(page, page_size);
	return true;
}

void hop_pages_show_in_maps(void)
{
	if (has_unlisted_pages)
		snapshot_maps_changed();
	has_unlisted_pages = false;
}
