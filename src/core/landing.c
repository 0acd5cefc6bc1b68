#include "core/landing.h"

#include <unistd.h>

#include "base/map.h"
#include "base/util.h"
#include "core/operation.h"
#include "core/space.h"

#define HEAP_ROOM_LEAST (16UL << 20) /* malloc goes on with mmap() when the break cannot move */
#define LANDING_PAGES_MAX 20000	     /* each may be a mapping, of which a process gets 65,530 */
#define REGION_SHIFT 24
#define CLAIM_SPAN 32

static struct map landing_pages;  /* the set of them */
static struct map newest_landing; /* by region, for wide searches */
static struct map claims_by_span; /* CLAIM_HOP in the low half, CLAIM_HELD in the high */

static uint32_t claimed_in(uintptr_t span, unsigned claims)
{
	uint64_t bits = map_get(&claims_by_span, span);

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
	for (uintptr_t at = address; at < address + size; at++) {
		uint64_t *bits = map_put(&claims_by_span, at / CLAIM_SPAN);

		if (!bits)
			return false;
		*bits |= UINT64_C(1) << (at % CLAIM_SPAN + (claim == CLAIM_HELD ? CLAIM_SPAN : 0));
	}
	return true;
}

void claims_forget(uintptr_t low, uintptr_t high)
{
	VEC_EACH(&claims_by_span.entries, struct map_entry, entry)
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

/* The first page in the range that nothing uses or is going to. */
static uintptr_t unused_page(uintptr_t page, uintptr_t high, bool pressed)
{
	uintptr_t heap = align_down((uintptr_t)sbrk(0), page_size), room = pressed ? HEAP_ROOM_LEAST : HEAP_ROOM;

	if (operation_maps_error() || landing_pages.count >= LANDING_PAGES_MAX)
		return 0;
	while (page <= high && page < stack_floor()) {
		const struct mapping *mapping = maps_find(operation_maps(), page);

		if (mapping)
			page = mapping->end;
		else if (page - heap < room)
			page = heap + room;
		else if (map_get(&landing_pages, page) || maps_lie_at(operation_maps(), page))
			page += page_size;
		else
			return page;
	}
	return 0;
}

uintptr_t landing_find(uintptr_t low, uintptr_t high, bool pressed)
{
	uintptr_t hop = 0, page;

	low = MAX(low, LOWEST);
	if (high - low <= 1 << 16) {
		for (page = align_down(low, page_size); !hop && page <= high; page += page_size)
			hop = map_get(&landing_pages, page) ? free_in_page(page, low, high) : 0;
	} else {
		for (uintptr_t region = low >> REGION_SHIFT; !hop && region <= high >> REGION_SHIFT; region++)
			hop = (page = map_get(&newest_landing, region + 1)) ? free_in_page(page, low, high) : 0;
	}
	for (page = align_down(low, page_size); !hop && (page = unused_page(page, high, pressed)); page += page_size)
		hop = free_in_page(page, low, high);
	return hop;
}

bool landing_map(uintptr_t hop)
{
	uintptr_t page = align_down(hop, page_size);
	uint64_t *mapped = map_put(&landing_pages, page),
		 *newest = map_put(&newest_landing, (page >> REGION_SHIFT) + 1);

	if (!mapped || !newest)
		return false;
	if (*mapped)
		return true;
	if (!map_code(page, page_size)) {
		/* Another thread may have taken it since we looked. */
		operation_maps_changed();
		return false;
	}
	*mapped = 1;
	*newest = page;
	return true;
}
