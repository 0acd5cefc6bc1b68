#include "agent/engine/stub_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "agent/engine/exceptions.h"
#include "agent/runtime/loader_view.h"
#include "base/syscalls.h"
#include "core/hit/return_stubs.h"
#include "core/process/error.h"
#include "core/process/snapshot.h"
#include "core/traps/concealment.h"
#include "core/unwind/own_objects.h"

#define TILE_STUBS (RETURN_TILE / ARCH_STUB_SIZE)
#define TILE_SLOT_BYTES ((size_t)TILE_STUBS * SLOT_SIZE)
#define TABLE_BYTES RETURN_POOL_ALIGN /* below the stubs, of which one page is mapped */
#define WHOLE_BYTES (TABLE_BYTES + STUB_POOL_BYTES + (size_t)RETURN_SLOTS * SLOT_SIZE)

static char *pool;
static int placing = MAP_FIXED_NOREPLACE;

static bool map_at(char *address, size_t size, int protection, int flags, int fd)
{
	return system_call(SYS_mmap, (long)address, (long)size, protection, flags | placing, fd, 0) == (long)address;
}

static bool map_slots(size_t first_stub)
{
	return map_at(pool + STUB_POOL_BYTES + first_stub * SLOT_SIZE, TILE_SLOT_BYTES, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void publish(uint32_t mapped)
{
	STORE(stub_supply.grow_at, mapped - TILE_STUBS + 1);
	STORE(stub_supply.mapped, mapped);
}

/* A further view of the first tile, so that a hit never has to make code. One hit does this for each tile. */
static bool add_tile(void)
{
	uint32_t mapped = LOAD(stub_supply.mapped);
	char *tile = pool + (size_t)mapped * ARCH_STUB_SIZE;

	if (mapped == RETURN_SLOTS || !map_slots(mapped) ||
	    !map_at(tile, RETURN_TILE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1) ||
	    system_call(SYS_mremap, (long)pool, 0, RETURN_TILE, MREMAP_MAYMOVE | MREMAP_FIXED, (long)tile, 0) !=
		    (long)tile)
		return false;
	publish(mapped + TILE_STUBS);
	return true;
}

static void grow(void)
{
	add_tile();
}

void stub_pool_extend(size_t bytes)
{
	stub_supply.grow = NULL;
	while (stub_supply.mapped && (size_t)stub_supply.mapped * ARCH_STUB_SIZE < bytes && add_tile())
		;
}

/* Where memory that was writable may never run, a memory file still can. */
static bool map_first_tile(void)
{
	bool done;
	int fd;

	if (!map_at(pool, RETURN_TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1))
		return false;
	for (size_t at = 0; at < PAGE_MIN; at += ARCH_STUB_SIZE)
		arch_write_stub((uint8_t *)pool + at, at);
	for (size_t at = PAGE_MIN; at < RETURN_TILE; at += PAGE_MIN)
		memcpy(pool + at, pool, PAGE_MIN);
	arch_flush_code((uintptr_t)pool, RETURN_TILE);
	if (mprotect(pool, RETURN_TILE, PROT_READ | PROT_EXEC) == 0)
		return true;
	fd = (int)system_call(SYS_memfd_create, (long)"libprobe-returns", MFD_CLOEXEC, 0, 0, 0, 0);
	done = fd >= 0 && system_call(SYS_write, fd, (long)pool, RETURN_TILE, 0, 0, 0) == RETURN_TILE &&
	       mmap(pool, RETURN_TILE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED, fd, 0) == pool;
	if (fd >= 0)
		close(fd);
	return done;
}

/* The unwind tables lie just below the stubs, after the program headers that describe both. */
static bool write_tables(void)
{
	Elf64_Phdr *headers = (Elf64_Phdr *)(pool - page_size);
	size_t size = arch_write_stub_tables((uint8_t *)(headers + 2), (uintptr_t)pool);

	exceptions_watch((uint8_t *)(headers + 2));
	headers[0] = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, .p_filesz = page_size + STUB_POOL_BYTES,
				  .p_memsz = page_size + STUB_POOL_BYTES};
	headers[1] =
		(Elf64_Phdr){PT_GNU_EH_FRAME, PF_R, .p_vaddr = 2 * sizeof *headers, .p_filesz = size, .p_memsz = size};
	own_objects[OWN_STUBS] = (struct own_object){(uintptr_t)headers, headers};
	STORE(own_objects[OWN_STUBS].header_count, 2);
	return size;
}

static bool map_table_page(char *start)
{
	pool = (char *)align_up((uintptr_t)start, RETURN_POOL_ALIGN) + TABLE_BYTES;
	return start && map_at(pool - page_size, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

/* With no spare addresses to grow into, the whole range is reserved. */
static bool place_pool(void)
{
	char *reserved;

	if (map_table_page(spare_addresses(WHOLE_BYTES + RETURN_POOL_ALIGN)))
		return true;
	reserved = mmap(NULL, WHOLE_BYTES + RETURN_POOL_ALIGN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
			-1, 0);
	placing = reserved == MAP_FAILED ? placing : MAP_FIXED;
	return reserved != MAP_FAILED && map_table_page(reserved);
}

int stub_pool_fill(void)
{
	if (!stub_supply.mapped) {
		if (!place_pool() || !map_first_tile() || !map_slots(0) || !write_tables())
			return fail(ENOMEM, "cannot map the return stubs");
		return_slots = (struct return_slot *)(pool + STUB_POOL_BYTES);
		STORE(return_stubs, pool);
		stub_supply.grow = grow;
		publish(TILE_STUBS);
		STORE(stub_supply.grow_at, TILE_STUBS / 2);
	}
	return concealment_start();
}
