#include "core/memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "sys.h"

#define FAR_BYTES (1 << 20)

void *map_sparse(size_t size)
{
	static uint64_t used;
	void *hint = size > FAR_BYTES ? far_address(&used, 0, size) : NULL;
	long memory = arch_syscall(SYS_mmap, (long)hint, (long)size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory < 0 && memory > -4096)
		return NULL;
	arch_syscall(SYS_madvise, memory, (long)size, MADV_NOHUGEPAGE, 0, 0, 0);
	return (void *)memory;
}
