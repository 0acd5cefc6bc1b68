/* Finds the functions that we stand in for. The library resolves their names itself, and the agent asks `probe`. */
#pragma once

#include "core/probes/places.h"

/* Appends one place for each target, in their order. Fails if one matches nothing, unless it starts with '?':
 * its place then has the address 0. */
int find_named(const char *const *targets, size_t count, struct places *places);
