/*
 * The agent's memory for hits, which is never given back. It is mapped a little ahead of need, so that a thread's first
 * hit seldom makes a system call. This file also provides core/hit/hit_memory.h.
 */
#pragma once

#include <stddef.h>

/* Like hit_memory_take(), but zeroed again in the child of any kind of fork. */
void *wiped_memory_take(size_t size);

/* Maps so much of each kind now, if less is left. */
void reserve_ahead(size_t size);
