/* Trap handlers read the table with no lock, so an outgrown one is never freed. */
#include "core/hit/site_table.h"

#include <errno.h>

#include "base/sparse_memory.h"
#include "core/hit/thread_block.h"

#define STARTS_BITS 32

static struct table {
	size_t mask;
	uint32_t *starts; /* as many as places, with a bit for each address of a site, modulo their number */
	struct site *sites[];
} * table;

static uint32_t site_count;
static const struct hot_hook no_hook;

static struct site **place_in(struct table *in, uintptr_t address)
{
	for (size_t i = hash_word(address);; i++) {
		struct site **place = &in->sites[i & in->mask], *site = LOAD(*place);

		if (!site || site->hot.address == address)
			return place;
	}
}

static uint32_t *starts_around(const struct table *in, uintptr_t address)
{
	return &in->starts[address / STARTS_BITS & in->mask];
}

/* Planning looks for neighbours at each address nearby. Their bits share a cache line, and are mostly clear. */
struct site *site_find(uintptr_t address)
{
	struct table *in = LOAD(table);
	struct site *site;

	if (!in || !(LOAD(*starts_around(in, address)) >> address % STARTS_BITS & 1))
		return NULL;
	site = LOAD(*place_in(in, address));
	return site && site->hot.address == address ? site : NULL;
}

static void insert(struct table *in, struct site *site)
{
	uint32_t *starts = starts_around(in, site->hot.address);

	STORE(*starts, *starts | 1U << site->hot.address % STARTS_BITS);
	STORE(*place_in(in, site->hot.address), site);
}

int sites_reserve(size_t count)
{
	size_t size = 256, bytes;
	struct table *larger;

	if (site_count + count > SITES_MAX)
		return -ENOSPC;
	while (size < 2 * (site_count + count))
		size *= 2;
	if (table && table->mask + 1 >= size)
		return 0;
	bytes = sizeof *larger + size * (sizeof(struct site *) + sizeof *larger->starts);
	larger = map_sparse(bytes);
	if (!larger)
		return -ENOMEM;
	prefault(larger, bytes);
	larger->mask = size - 1;
	larger->starts = (uint32_t *)(larger->sites + size);
	for (size_t i = 0; table && i <= table->mask; i++)
		if (table->sites[i])
			insert(larger, table->sites[i]);
	STORE(table, larger);
	return 0;
}

struct site *site_get(uintptr_t address)
{
	struct site *site = site_find(address);

	if (site)
		return site;
	site = allocate_for_good(sizeof *site);
	if (!site)
		return NULL;
	hot_site_open(&site->hot, address);
	site->hot.id = site_count++;
	site->hot.tag = site->hot.id % TAG_SITES;
	site_set_routines(site, arch_routines(PATH_GENERAL, 0), NULL);
	insert(table, site);
	return site;
}

void sites_each(void (*visit)(struct site *site, void *context), void *context)
{
	for (size_t i = 0; table && i <= table->mask; i++)
		if (table->sites[i])
			visit(table->sites[i], context);
}

void site_set_routines(struct site *site, struct hit_routines routines, const struct hook *sole)
{
	STORE(site->hot.enter, routines.enter);
	STORE(site->hot.leave, routines.leave);
	__atomic_store_n(&site->hot.sole, sole ? &sole->hot : &no_hook, __ATOMIC_SEQ_CST);
}

void site_slow_down(struct site *site)
{
	__atomic_store_n(&site->hot.sole, &no_hook, __ATOMIC_SEQ_CST);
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
