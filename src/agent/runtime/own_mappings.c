/*
 * A range leaves the list before it is unmapped, and joins it after it is mapped. So whatever other threads do, and
 * wherever a fork falls, the list never holds memory of the program's.
 */
#include "agent/runtime/own_mappings.h"

#include <sys/mman.h>

#include "base/syscalls.h"
#include "base/util.h"
#include "core/process/snapshot.h"

#define SHEET_RANGES 255

struct range {
	uintptr_t start, end; /* whoever sets `start` owns the entry, which counts once it has an end */
};

struct sheet {
	struct sheet *next;
	struct range ranges[SHEET_RANGES];
};

bool lists_own_mappings;
static struct sheet first_sheet;

static uintptr_t end_of(long start, long size)
{
	return start + align_up(size, MAX(page_size, PAGE_MIN));
}

static bool add_sheet(struct sheet *last)
{
	long sheet = arch_syscall(SYS_mmap, 0, sizeof *last, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (system_call_failed(sheet))
		return false;
	while (!SWAP_IF(last->next, &(struct sheet *){NULL}, (struct sheet *)sheet))
		last = LOAD(last->next);
	return true;
}

/* A range for which there is no room stays mapped. Under a sandbox, only a call that it lets pass may ask for more. */
static void add(uintptr_t start, uintptr_t end, bool may_map)
{
	for (struct sheet *sheet = &first_sheet;; sheet = LOAD(sheet->next)) {
		for (struct range *range = sheet->ranges; range < sheet->ranges + SHEET_RANGES; range++)
			if (!LOAD(range->start) && SWAP_IF(range->start, &(uintptr_t){0}, start)) {
				STORE(range->end, end);
				return;
			}
		if (!LOAD(sheet->next) && !(may_map && add_sheet(sheet)))
			return;
	}
}

static void cut_out(struct range *range, uintptr_t low, uintptr_t high)
{
	uintptr_t start = LOAD(range->start), end = LOAD(range->end);

	if (start >= high || end <= low || !start || start != LOAD(range->start))
		return;
	if (start < low) {
		STORE(range->end, low);
		if (end > high)
			add(high, end, false);
	} else if (end > high) {
		STORE(range->start, high);
	} else {
		STORE(range->end, 0);
		STORE(range->start, 0);
	}
}

static void forget(long start, long size)
{
	for (struct sheet *sheet = &first_sheet; sheet; sheet = LOAD(sheet->next))
		for (struct range *range = sheet->ranges; range < sheet->ranges + SHEET_RANGES; range++)
			cut_out(range, start, end_of(start, size));
}

/*
 * What mremap() puts in a given place belongs to whoever had that place: it may be the program's text. One that may not
 * move its range only ever grows it.
 */
long listed_system_call(long number, long a, long b, long c, long d, long e, long f)
{
	bool moves = number == SYS_mremap && d & MREMAP_MAYMOVE;
	long result;

	if (number == SYS_munmap || moves)
		forget(a, b);
	result = arch_syscall(number, a, b, c, d, e, f);
	if (number == SYS_mmap && !system_call_failed(result)) {
		if (d & MAP_FIXED)
			forget(result, b);
		add(result, end_of(result, b), true);
	} else if (moves && system_call_failed(result)) {
		if (b)
			add(a, end_of(a, b), false);
	} else if (number == SYS_mremap && !system_call_failed(result) && !(d & MREMAP_FIXED)) {
		add(moves ? (uintptr_t)result : end_of(a, b), end_of(result, c), false);
	}
	return result;
}

void own_mappings_each(void (*visit)(uintptr_t start, uintptr_t end, void *context), void *context)
{
	for (struct sheet *sheet = &first_sheet, *next; sheet; sheet = next) {
		next = sheet->next;
		for (const struct range *range = sheet->ranges; range < sheet->ranges + SHEET_RANGES; range++)
			if (range->end)
				visit(range->start, range->end, context);
		if (sheet != &first_sheet)
			visit((uintptr_t)sheet, end_of((long)sheet, sizeof *sheet), context);
	}
}

static void unmap(uintptr_t start, uintptr_t end, void *unused)
{
	(void)unused;
	arch_syscall(SYS_munmap, (long)start, (long)(end - start), 0, 0, 0, 0);
}

void own_mappings_unmap(void)
{
	own_mappings_each(unmap, NULL);
}
