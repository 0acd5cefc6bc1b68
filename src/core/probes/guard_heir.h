/*
 * A call keeps its stub when its probe goes, and may make a tail call after that. So a probe of our own, the heir,
 * holds the guards that such calls need. All within an operation.
 */
#pragma once

#include "base/hash_map.h"
#include "core/hit/hook.h"

bool probe_has_guards(const struct probe *probe);

/*
 * For a probe that is still patched. `wanted` has the addresses of the guards to keep, or is NULL for all. If memory is
 * out none is kept, since the probe must go all the same.
 */
void heir_inherit(const struct probe *probe, const struct hash_map *wanted);

/* There must be one. */
void heir_keep_only(const struct hash_map *wanted);

bool heir_exists(void);
int heir_detach(void);
