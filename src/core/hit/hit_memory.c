#include "core/hit/hit_memory.h"

#include "base/sparse_memory.h"
#include "base/syscalls.h"

void *hit_memory_take(size_t size)
{
	return map_sparse(size);
}

void hit_memory_release(void *memory, size_t size)
{
	if (memory)
		system_call(SYS_munmap, (long)memory, (long)size, 0, 0, 0, 0);
}
