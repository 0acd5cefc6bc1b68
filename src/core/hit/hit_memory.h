/* Memory that a hit may take. The library maps it, and the agent has its own file, which takes it from a reserve. */
#pragma once

#include <stddef.h>

/* Zeroed, and aligned to a cache line; or NULL. */
void *hit_memory_take(size_t size);

/* The memory may be NULL. */
void hit_memory_release(void *memory, size_t size);
