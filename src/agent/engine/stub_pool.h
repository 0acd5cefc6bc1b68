/* The agent's pool of return stubs, which provides core/patch/stub_pool.h. It is mapped a tile at a time, as it is
 * used. */
#pragma once

#include <stddef.h>

#include "core/patch/stub_pool.h" /* provided here */

/* Maps stubs up to that many bytes, if there is a pool, and none later: for before a sandbox forbids it. */
void stub_pool_extend(size_t bytes);
