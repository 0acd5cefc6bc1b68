#include "base/sparse_memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/syscalls.h"
#include "base/util.h"

#ifdef AGENT
#define FAR_BYTES SIZE_MAX
#define ARENA_BYTES (16 << 10)
#else
#define FAR_BYTES (1 << 20)
#define ARENA_BYTES (64 << 10)
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#define PREFAULT_LEAST (16 << 10)

void *map_sparse(size_t size)
{
	static uint64_t used;
	void *hint = size > FAR_BYTES ? far_address(&used, 0, size) : NULL;
	long memory = system_call(SYS_mmap, (long)hint, (long)size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (system_call_failed(memory))
		return NULL;
	system_call(SYS_madvise, memory, (long)size, MADV_NOHUGEPAGE, 0, 0, 0);
	return (void *)memory;
}

void prefault(void *start, size_t size)
{
	uintptr_t low = align_down((uintptr_t)start, PAGE_MIN);

	if (size >= PREFAULT_LEAST)
		system_call(SYS_madvise, (long)low, (long)((uintptr_t)start + size - low), MADV_POPULATE_WRITE, 0, 0,
			    0);
}

void *allocate_for_good(size_t size)
{
	static char *next;
	static size_t left, taken;

	if (left < size) {
		size_t bytes = MAX(size, MAX(ARENA_BYTES, align_down(taken / 8, ARENA_BYTES)));

		next = map_sparse(bytes);
		left = next ? bytes : 0;
		if (next && taken)
			prefault(next, bytes);
		taken += left;
		if (!next)
			return NULL;
	}
	left -= size;
	next += size;
	return next - size;
}
