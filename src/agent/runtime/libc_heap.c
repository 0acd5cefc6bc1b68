/* The agent's own heap, for operations, which come one at a time. See libc_string.c. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/sparse_memory.h"
#include "base/util.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's headers use reserved names */

#define SMALLEST_SHIFT 5
#define SMALL_SIZES 7 /* larger blocks are mapped, so that they can be given back */

struct block {
	size_t size; /* with this header */
	struct block *next_free;
};

static struct block *free_blocks[SMALL_SIZES];

static size_t rank_of(size_t size)
{
	size_t rank = 0;

	while (rank < SMALL_SIZES && (size_t)1 << (SMALLEST_SHIFT + rank) < size)
		rank++;
	return rank;
}

void *calloc(size_t count, size_t item_size)
{
	size_t size = sizeof(struct block) + count * item_size, rank = rank_of(size);
	struct block *block;

	if (rank == SMALL_SIZES) {
		block = map_sparse(size);
	} else {
		size = (size_t)1 << (SMALLEST_SHIFT + rank);
		block = free_blocks[rank];
		if (block)
			free_blocks[rank] = block->next_free;
		block = block ? memset(block, 0, size) : allocate_for_good(size);
	}
	if (!block)
		return NULL;
	block->size = size;
	return block + 1;
}

void *malloc(size_t size)
{
	return calloc(1, size);
}

void free(void *memory)
{
	struct block *block = memory ? (struct block *)memory - 1 : NULL;
	size_t rank = block ? rank_of(block->size) : 0;

	if (!block)
		return;
	if (rank == SMALL_SIZES) {
		munmap(block, block->size);
		return;
	}
	block->next_free = free_blocks[rank];
	free_blocks[rank] = block;
}

void *realloc(void *memory, size_t size)
{
	void *larger = malloc(size);

	if (larger && memory) {
		memcpy(larger, memory, MIN(size, ((struct block *)memory - 1)->size - sizeof(struct block)));
		free(memory);
	}
	return larger;
}

char *strndup(const char *text, size_t most)
{
	size_t length = strnlen(text, most);
	char *copy = calloc(1, length + 1);

	return copy ? memcpy(copy, text, length) : NULL;
}

char *strdup(const char *text)
{
	return strndup(text, PTRDIFF_MAX);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
