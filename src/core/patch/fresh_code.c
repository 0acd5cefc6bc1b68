#include "core/patch/fresh_code.h"

#include <sys/mman.h>

#include "arch/arch.h"
#include "base/hash_map.h"
#include "core/hit/grace_period.h"
#include "core/patch/heap_room.h"
#include "core/patch/write_text.h"
#include "core/process/snapshot.h"

#define SEALED (PROT_READ | PROT_EXEC)
#define SEAL_TRIES 3

struct range {
	uintptr_t start, size;
};

static struct vec ranges;
static struct hash_map pages; /* the set of those in the ranges */

static bool map_at(uintptr_t address, size_t size, int protection)
{
	void *got =
		mmap((void *)address, size, protection,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | (size == page_size ? MAP_POPULATE : 0), -1, 0);

	/* Old kernels and emulators take the address as a hint only. */
	if (got != MAP_FAILED && got != (void *)address)
		munmap(got, size);
	if (got == (void *)address)
		heap_note_code(address);
	return got == (void *)address;
}

/* A batch's first mapping shows whether mprotect() will be there to seal the others. */
static bool map_writable(uintptr_t address, size_t size, bool *is_mapped)
{
	if (ranges.size > sizeof(struct range) && map_at(address, size, SEALED | PROT_WRITE))
		return *is_mapped = true;
	*is_mapped = map_at(address, size, SEALED);
	return *is_mapped && mprotect((void *)address, size, SEALED | PROT_WRITE) == 0;
}

bool fresh_code_map(uintptr_t address, size_t size)
{
	bool is_mapped;

	if (!vec_append(&ranges, &(struct range){address, size}, sizeof(struct range)))
		return map_at(address, size, SEALED);
	if (!map_writable(address, size, &is_mapped)) {
		ranges.size -= sizeof(struct range);
		return is_mapped;
	}
	for (uintptr_t page = address; page < address + size; page += page_size) {
		uint64_t *is_writable = hash_map_put(&pages, page);

		if (is_writable)
			*is_writable = true;
	}
	return true;
}

bool fresh_code_write(uintptr_t address, const uint8_t *bytes, size_t size)
{
	if (!hash_map_get(&pages, align_down(address, page_size)) ||
	    !hash_map_get(&pages, align_down(address + size - 1, page_size)))
		return false;
	memcpy((void *)address, bytes, size);
	arch_flush_code(address, size);
	return true;
}

/* Returns whether the list of mappings, which may have been read meanwhile, is still right. */
static bool seal(const struct range *range)
{
	const struct mapping *listed;

	if (text_close_later(range->start, range->size))
		return true;
	for (int tries = 0; tries < SEAL_TRIES && mprotect((void *)range->start, range->size, SEALED); tries++)
		;
	listed = maps_find(snapshot_maps(), range->start);
	return !listed || listed->protection == SEALED;
}

void fresh_code_seal(void)
{
	bool is_listed_right = true;

	VEC_EACH(&ranges, const struct range, range)
		is_listed_right &= seal(range);
	if (ranges.size)
		threads_sync();
	if (!is_listed_right)
		snapshot_maps_changed();
	vec_free(&ranges);
	hash_map_free(&pages);
}
