#include "core/elf/eh_frame_index.h"

#include <sys/mman.h>

#include "base/util.h"
#include "core/elf/eh_frame.h"

#define DW_EH_PE_udata4 0x03
#define DW_EH_PE_pcrel_sdata4 0x1b
#define DW_EH_PE_datarel_sdata4 0x3b
#define PLACE_STEP (64UL << 10)
#define REACH (1UL << 30)

struct search_table {
	uint8_t version, pointer_encoding, count_encoding, entry_encoding;
	int32_t eh_frame;
	uint32_t count;
	struct search_entry {
		int32_t start, fde;
	} entries[];
};

/* Its entries are 32-bit distances from itself. Above a program it would be in the way of the heap. */
static struct search_table *map_below(uintptr_t low, size_t size)
{
	for (uintptr_t gap = align_up(size, PLACE_STEP); gap < low && gap < REACH; gap += MAX(gap / 4, PLACE_STEP)) {
		void *wanted = (void *)align_down(low - gap, PLACE_STEP);
		void *got = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (got != MAP_FAILED && distance((uintptr_t)got, low) < REACH)
			return got;
		if (got != MAP_FAILED)
			munmap(got, size);
	}
	return NULL;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct search_entry *)a)->start, ((const struct search_entry *)b)->start);
}

/* Counting from the section's start. */
static bool list_entries(struct bytes section, struct vec *entries)
{
	uintptr_t base = (uintptr_t)section.data, at = base;

	for (struct fde fde; eh_frame_next(section, &at, &fde); at = fde.next)
		if (fde.size && distance(fde.start, base) < REACH &&
		    !vec_append(entries, &(struct search_entry){(int32_t)(fde.start - base), (int32_t)(at - base)},
				sizeof(struct search_entry)))
			return false;
	return entries->size && vec_sort(entries, sizeof(struct search_entry), by_start);
}

struct bytes eh_frame_index(struct bytes section, uintptr_t low)
{
	struct vec entries = {0};
	struct search_table *table =
		list_entries(section, &entries) ? map_below(low, sizeof *table + entries.size) : NULL;
	int64_t shift = (int64_t)((uintptr_t)section.data - (uintptr_t)table);
	size_t size = table ? sizeof *table + entries.size : 0;

	if (table) {
		*table = (struct search_table){1, DW_EH_PE_pcrel_sdata4, DW_EH_PE_udata4, DW_EH_PE_datarel_sdata4,
					       (int32_t)(shift - offsetof(struct search_table, eh_frame))};
		VEC_EACH(&entries, const struct search_entry, entry)
			table->entries[table->count++] =
				(struct search_entry){(int32_t)(entry->start + shift), (int32_t)(entry->fde + shift)};
	}
	vec_free(&entries);
	return (struct bytes){(const uint8_t *)table, size};
}
