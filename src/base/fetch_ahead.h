/* For a pass over megabytes. The processor fetches ahead by itself only as far as the end of a page. */
#pragma once

#include <stdint.h>

#define FETCH_DISTANCE 2048

/* What lies there need not be mapped. */
static inline void fetch_ahead(const void *here)
{
	__builtin_prefetch((const void *)((uintptr_t)here + FETCH_DISTANCE));
}
