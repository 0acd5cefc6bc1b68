#include "core/patch/stub_pool.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/libc_interface.h"
#include "base/vec.h"
#include "core/hit/return_stubs.h"
#include "core/process/error.h"
#include "core/process/shared_storage.h"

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
	for (size_t at = 0; done && at < STUB_POOL_BYTES; at += RETURN_TILE)
		done = mmap(pool + at, RETURN_TILE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) !=
		       MAP_FAILED;
	if (fd >= 0)
		close(fd);
	return done;
}

/* Where executable memory files are forbidden, each tile has to be a copy. */
static bool copy_tile(char *pool, const struct vec *tile)
{
	if (mmap(pool, STUB_POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) ==
	    MAP_FAILED)
		return false;
	for (size_t at = 0; at < STUB_POOL_BYTES; at += RETURN_TILE)
		memcpy(pool + at, tile->data, RETURN_TILE);
	arch_flush_code((uintptr_t)pool, STUB_POOL_BYTES);
	return mprotect(pool, STUB_POOL_BYTES, PROT_READ | PROT_EXEC) == 0;
}

int stub_pool_fill(void)
{
	char *pool = (char *)return_pool_start();
	struct vec tile = {0};
	int error = 0;

	if (stub_supply.mapped)
		return 0;
	if (task_shares_storage(LIBC_IS_MUSL))
		returns_end_for_clone(CLONE_VM);
	if (!vec_grow(&tile, RETURN_TILE)) {
		vec_free(&tile);
		return out_of_memory();
	}
	for (size_t at = 0; at < RETURN_TILE; at += ARCH_STUB_SIZE)
		arch_write_stub((uint8_t *)tile.data + at, at);
	if (share_tile(pool, &tile) || copy_tile(pool, &tile))
		STORE(stub_supply.mapped, RETURN_SLOTS);
	else
		error = fail(errno == ENOMEM ? ENOMEM : EACCES, "cannot map the return stubs: %s", strerror(errno));
	vec_free(&tile);
	return error;
}
