/*
 * Reads the program's memory at a hit, whatever the address is. It is fit for a light handler. After
 * plain_loads_decide(), a read is mostly a plain load; otherwise it is a system call.
 */
#pragma once

#include "agent/reads/plain_loads.h"
#include "arch/caught_load.h"
#include "base/syscalls.h"

/*
 * Whether a system call has read something in a region of the address space, or in one that shares its entry. Only
 * there is a plain load tried, so a wild pointer seldom raises a signal: that stops a debugger, and takes stack for its
 * frame.
 */
#define REGION_SHIFT 21
#define REGIONS 16384
extern bool readable_regions[REGIONS] __attribute__((visibility("hidden")));

static inline bool *region_of(uintptr_t address)
{
	return &readable_regions[(address >> REGION_SHIFT) % REGIONS];
}

static inline bool may_load_plainly(uintptr_t address)
{
	return __builtin_expect(plain_loads_allowed() && address >= PAGE_MIN && *region_of(address), 1);
}

/* For a program that fills pages on demand, with userfaultfd. From now on, a page that is not in memory is not read. */
void safe_reads_avoid_lazy_pages(void);

/* Calls that if the program is about to make this system call for such pages. `second` is its second argument. */
void safe_reads_before_call(int number, uint32_t second);

bool load_by_system_call(uintptr_t address, size_t size, uint64_t *value);

/* `size` is 1, 2, 4 or 8. The value is extended with zeros. */
static ALWAYS_INLINE bool safe_load(uintptr_t address, size_t size, uint64_t *value)
{
	return may_load_plainly(address) ? caught_load(address, size, value)
					 : load_by_system_call(address, size, value);
}

/* Goes on from `done`, and returns as safe_copy() does. */
size_t copy_by_system_calls(char *to, uintptr_t from, size_t size, size_t done, bool to_nul);

/*
 * Returns how many of the bytes could be read. `to` has room for 8 more, which may be overwritten. With `to_nul` it
 * stops after a NUL, which it counts.
 */
static ALWAYS_INLINE size_t safe_copy(char *to, uintptr_t from, size_t size, bool to_nul)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	size_t done = 0;

	if (!may_load_plainly(from))
		return copy_by_system_calls(to, from, size, 0, to_nul);
	while (done < size) {
		size_t in_page = (from + done) % PAGE_MIN, past = 0;
		uint64_t word, zeros;

		/* A word that would reach into the next page is loaded from further down. */
		if (__builtin_expect(in_page > PAGE_MIN - sizeof word, 0))
			past = in_page + sizeof word - PAGE_MIN;
		if (!caught_load(from + done - past, sizeof word, &word))
			return copy_by_system_calls(to, from, size, done, to_nul);
		if (__builtin_expect(past, 0))
			word = word >> 8 * past | ~(UINT64_MAX >> 8 * past);
		__builtin_memcpy(to + done, &word, sizeof word);
		zeros = (word - ones) & ~word & ones << 7;
		if (to_nul && zeros)
			return MIN(done + __builtin_ctzll(zeros) / 8 + 1, size);
		done += sizeof word - past;
	}
	return size;
}
