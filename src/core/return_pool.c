/* Fills the pool with stubs. One tile of them is mapped again and again, so a hit never has to make code. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/vec.h"
#include "core/error.h"
#include "core/returns.h"

#define POOL_BYTES ((size_t)RETURN_SLOTS * ARCH_STUB_SIZE)

static bool share_tile(char *pool, const struct vec *tile)
{
	struct rlimit limit;
	bool done;
	int fd;

	/* Writing past that limit would send the program SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < RETURN_TILE)
		return false;
	fd = memfd_create("libprobe-returns", MFD_CLOEXEC);
	done = fd >= 0 && write(fd, tile->data, RETURN_TILE) == RETURN_TILE;
	for (size_t at = 0; done && at < POOL_BYTES; at += RETURN_TILE)
		done = mmap(pool + at, RETURN_TILE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) !=
		       MAP_FAILED;
	if (fd >= 0)
		close(fd);
	return done;
}

/* Where executable memory files are forbidden, each tile has to be a copy. */
static bool copy_tile(char *pool, const struct vec *tile)
{
	if (mmap(pool, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) ==
	    MAP_FAILED)
		return false;
	for (size_t at = 0; at < POOL_BYTES; at += RETURN_TILE)
		memcpy(pool + at, tile->data, RETURN_TILE);
	arch_flush_code((uintptr_t)pool, POOL_BYTES);
	return mprotect(pool, POOL_BYTES, PROT_READ | PROT_EXEC) == 0;
}

void returns_place(void)
{
	return_stubs = (char *)return_pool_start();
	return_slots = (struct return_slot *)(return_stubs + POOL_BYTES);
}

int returns_start(void)
{
	static bool mapped;
	struct vec tile = {0};
	int error = 0;

	if (mapped)
		return 0;
	if (!vec_grow(&tile, RETURN_TILE)) {
		vec_free(&tile);
		return out_of_memory();
	}
	for (size_t at = 0; at < RETURN_TILE; at += ARCH_STUB_SIZE)
		arch_write_stub((uint8_t *)tile.data + at, at);
	mapped = share_tile(return_stubs, &tile) || copy_tile(return_stubs, &tile);
	if (!mapped)
		error = fail(errno == ENOMEM ? ENOMEM : EACCES, "cannot map the return stubs: %s", strerror(errno));
	vec_free(&tile);
	return error;
}
