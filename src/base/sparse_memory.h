/* Memory without libc, for hits and for what they read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zeroed memory that costs nothing until it is touched, or NULL. */
void *map_sparse(size_t size);

/* Zeroed memory that is never freed, in small pieces, or NULL. For one thread at a time. */
void *allocate_for_good(size_t size);

/* Compilers turn plain loops into calls of memset and memcpy, which may be probed and use vector registers. */
static inline void zero_words(void *to, size_t size)
{
	for (size_t i = 0; i < size / 8; i++)
		((volatile uint64_t *)to)[i] = 0;
}

static inline void copy_words(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size / 8; i++)
		((volatile uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

/* For mapped memory that is all about to be written: one system call costs less than a fault for each page. */
void prefault(void *start, size_t size);
