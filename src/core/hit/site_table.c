/* Trap handlers read the table with no lock, so an outgrown one is never freed. */
#include "core/hit/site_table.h"

#include <errno.h>

#include "base/sparse_memory.h"
#include "core/hit/thread_block.h"

static struct table {
	size_t mask;
	uint32_t *spans; /* as many as places; see sites_in_span() */
	struct site *sites[];
} * table;

static uint32_t site_count;
static const struct hot_hook no_hook;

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

/* Two bits for each 8 bytes, modulo what the table has room for: how many sites start there, up to 2. */
static unsigned sites_in_span(const struct table *in, uintptr_t address, unsigned added)
{
	uint32_t *word = &in->spans[address / 128 & in->mask];
	unsigned shift = address / 8 % 16 * 2, count = *word >> shift & 3;

	if (added && count < 2)
		*word += 1U << shift;
	return count;
}

bool site_may_have_neighbours(uintptr_t address)
{
	unsigned count = 0;

	for (uintptr_t at = align_down(address - 15, 8); table && at <= address + 15; at += 8)
		count += sites_in_span(table, at, 0);
	return count > 1;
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
	bytes = sizeof *larger + size * (sizeof(struct site *) + sizeof *larger->spans);
	larger = map_sparse(bytes);
	if (!larger)
		return -ENOMEM;
	prefault(larger, bytes);
	larger->mask = size - 1;
	larger->spans = (uint32_t *)(larger->sites + size);
	for (size_t i = 0; table && i <= table->mask; i++) {
		if (!table->sites[i])
			continue;
		*place_in(larger, table->sites[i]->hot.address) = table->sites[i];
		sites_in_span(larger, table->sites[i]->hot.address, 1);
	}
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
	sites_in_span(table, address, 1);
	site->hot.id = site_count++;
	site->hot.tag = site->hot.id % TAG_SITES;
	site_set_routines(site, arch_routines(PATH_GENERAL, 0), NULL);
	STORE(*place_in(table, address), site);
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
