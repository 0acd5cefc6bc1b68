#include "core/site.h"

#include "core/error.h"
#include "core/inlining.h"
#include "core/memory.h"

#define ARENA_BYTES (1 << 20)

/* Trap handlers read the table with no lock, so an outgrown one is never freed. */
static struct table {
	size_t mask;
	struct site *sites[];
} * table;

static uint32_t site_count;
static struct detour *spare_detours;
static const struct hot_hook no_hook;

static void *allocate_for_good(size_t size)
{
	static char *next;
	static size_t left;

	if (left < size) {
		next = map_sparse(ARENA_BYTES);
		left = next ? ARENA_BYTES : 0;
		if (!next)
			return NULL;
	}
	left -= size;
	next += size;
	return next - size;
}

/* Neighbours share a cache line, since planning looks for them at each address nearby. */
static struct site **place_in(struct table *in, uintptr_t address)
{
	for (size_t i = hash_word(address / 8) + address % 8;; i++) {
		struct site **place = &in->sites[i & in->mask], *site = LOAD(*place);

		if (!site || site->hot.address == address)
			return place;
	}
}

struct site *site_find(uintptr_t address)
{
	struct table *in = LOAD(table);
	struct site *site = in ? LOAD(*place_in(in, address)) : NULL;

	return site && site->hot.address == address ? site : NULL;
}

/* Two bits for each 8 bytes, modulo a megabyte: how many sites start there, up to 2. */
static uint8_t sites_by_span[32768];

static unsigned sites_in_span(uintptr_t address, unsigned added)
{
	uint8_t *byte = &sites_by_span[address / 32 % COUNT_OF(sites_by_span)];
	unsigned shift = address / 8 % 4 * 2, count = *byte >> shift & 3;

	if (added && count < 2)
		*byte += 1 << shift;
	return count;
}

bool site_may_have_neighbours(uintptr_t address)
{
	unsigned count = 0;

	for (uintptr_t at = align_down(address - 15, 8); at <= address + 15; at += 8)
		count += sites_in_span(at, 0);
	return count > 1;
}

int sites_reserve(size_t count)
{
	size_t size = 256;
	struct table *larger;

	if (site_count + count > SITES_MAX)
		return fail(ENOMEM, "a process can have at most %d sites", SITES_MAX);
	while (size < 2 * (site_count + count))
		size *= 2;
	if (table && table->mask + 1 >= size)
		return 0;
	larger = map_sparse(sizeof *larger + size * sizeof(struct site *));
	if (!larger)
		return out_of_memory();
	larger->mask = size - 1;
	for (size_t i = 0; table && i <= table->mask; i++)
		if (table->sites[i])
			*place_in(larger, table->sites[i]->hot.address) = table->sites[i];
	STORE(table, larger);
	return 0;
}

struct site *site_get(uintptr_t address)
{
	struct site *site = site_find(address);

	if (site || !(site = allocate_for_good(sizeof *site)))
		return site;
	site->hot.address = address;
	sites_in_span(address, 1);
	site->hot.id = site_count++;
	site->hot.tag = site->hot.id % TAG_SITES;
	site_refresh(site);
	STORE(*place_in(table, address), site);
	return site;
}

void sites_each(void (*visit)(struct site *site, void *context), void *context)
{
	for (size_t i = 0; table && i <= table->mask; i++)
		if (table->sites[i])
			visit(table->sites[i], context);
}

struct detour *site_add_detour(struct site *site, struct detour detour)
{
	struct detour *added = spare_detours ? spare_detours : allocate_for_good(sizeof *added);

	if (added) {
		spare_detours = added->next;
		*added = detour;
		added->next = site->detours;
		site->detours = added;
	}
	return added;
}

void site_drop_detour(struct detour **link)
{
	struct detour *dropped = *link;

	*link = dropped->next;
	dropped->next = spare_detours;
	spare_detours = dropped;
}

void site_slow_down(struct site *site)
{
	__atomic_store_n(&site->hot.sole, &no_hook, __ATOMIC_SEQ_CST);
}

void site_link(struct hook *hook)
{
	struct hook **end = &hook->site->hooks;

	site_slow_down(hook->site);
	while (*end)
		end = &(*end)->next;
	STORE(*end, hook);
}

/* The hook keeps its `next`, for a hit that stands on it. */
void site_unlink(struct hook *hook)
{
	struct hook **link = &hook->site->hooks;

	site_slow_down(hook->site);
	while (*link && *link != hook)
		link = &(*link)->next;
	if (*link)
		STORE(*link, hook->next);
	site_retag(hook->site);
}

void site_retag(struct site *site)
{
	ADD(site->hot.tag, TAG_SITES);
}

void sites_retag(uint16_t tag)
{
	struct table *in = LOAD(table);

	for (size_t i = 0; in && i <= in->mask; i++) {
		struct site *site = LOAD(in->sites[i]);

		if (site && LOAD(site->hot.tag) == tag)
			site_retag(site);
	}
}

void site_refresh(struct site *site)
{
	struct hook *sole = NULL;
	struct hit_routines routines;
	size_t live = 0;

	EACH_HOOK_OF_SITE(site, hook) {
		if (hook_is_live(hook) && !hook->group->probe->replacement) {
			sole = hook;
			live++;
		}
	}
	if (live != 1)
		sole = NULL;
	routines = arch_routines(sole ? hook_path(sole) : PATH_GENERAL, site->hot.entry);
	if (sole && sole->group->probe->armed)
		routines = inline_handlers(sole, routines);
	STORE(site->hot.enter, routines.enter);
	STORE(site->hot.leave, routines.leave);
	__atomic_store_n(&site->hot.sole, sole ? &sole->hot : &no_hook, __ATOMIC_SEQ_CST);
	/* Pairs with a handler that turns the probe off and calls site_slow_down(): one of us has the last word. */
	if (sole && __atomic_load_n(&sole->group->probe->off, __ATOMIC_SEQ_CST))
		site_slow_down(site);
}

void read_unpatched(uintptr_t address, uint8_t *bytes, size_t size)
{
	memcpy(bytes, (const void *)address, size);
	for (uintptr_t at = address - (ARCH_PATCH_MAX - 1); at != address + size; at++) {
		const struct site *site = site_find(at);

		/* A byte that is not as we wrote it is someone else's: a debugger's, or a JIT's. */
		for (size_t i = 0; site && i < site->patch.length; i++)
			if (at + i - address < size && bytes[at + i - address] == site->patch.bytes[i])
				bytes[at + i - address] = site->patch.original[i];
	}
}
