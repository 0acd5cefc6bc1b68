#include "agent/engine/reserve.h"

#include <sys/mman.h>

#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "base/util.h"
#include "core/hit/hit_memory.h" /* provided here */

#define LINE 64
#define CHUNK_FIRST (16 << 10)
#define CHUNK_MAX (4 << 20)

struct chunk {
	char *start;
	size_t size, used;
};

struct reserve {
	struct chunk *current;
	bool is_wiped;
};

static struct reserve plain, wiped = {.is_wiped = true};

static void *take_from(struct chunk *chunk, size_t size)
{
	size_t used = chunk ? LOAD(chunk->used) : 0;

	while (chunk && size <= chunk->size - used)
		if (SWAP_IF(chunk->used, &used, used + size))
			return chunk->start + used;
	return NULL;
}

/* A wiped chunk cannot hold its own record. If two threads add one at once, one of the chunks is little used. */
/* NOLINTNEXTLINE(misc-no-recursion): only a wiped chunk takes plain memory */
static bool add_chunk(struct reserve *reserve, size_t size)
{
	struct chunk *chunk = reserve->is_wiped ? hit_memory_take(sizeof *chunk) : NULL;
	char *memory = chunk || !reserve->is_wiped ? map_sparse(size) : NULL;

	if (!memory)
		return false;
	if (reserve->is_wiped && system_call(SYS_madvise, (long)memory, (long)size, MADV_WIPEONFORK, 0, 0, 0)) {
		system_call(SYS_munmap, (long)memory, (long)size, 0, 0, 0, 0);
		return false;
	}
	if (!chunk)
		chunk = (struct chunk *)memory;
	*chunk = (struct chunk){memory, size, reserve->is_wiped ? 0 : LINE};
	STORE(reserve->current, chunk);
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): see add_chunk() */
static void *take(struct reserve *reserve, size_t size)
{
	size = align_up(size, LINE);
	for (;;) {
		struct chunk *chunk = LOAD(reserve->current);
		void *memory = take_from(chunk, size);

		if (memory ||
		    !add_chunk(reserve, MAX(size + LINE, chunk ? MIN(2 * chunk->size, CHUNK_MAX) : CHUNK_FIRST)))
			return memory;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): see add_chunk() */
void *hit_memory_take(size_t size)
{
	return take(&plain, size);
}

void hit_memory_release(void *memory, size_t size)
{
	(void)memory;
	(void)size;
}

void *wiped_memory_take(size_t size)
{
	return take(&wiped, size);
}

static void keep_ahead(struct reserve *reserve, size_t size)
{
	const struct chunk *chunk = LOAD(reserve->current);

	for (; size >= CHUNK_FIRST && (!chunk || chunk->size - LOAD(chunk->used) < size / 2); size /= 2)
		if (add_chunk(reserve, size))
			break;
}

void reserve_ahead(size_t size)
{
	keep_ahead(&plain, size);
	keep_ahead(&wiped, size / 4);
}
