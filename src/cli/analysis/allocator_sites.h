/* Finds the functions of the malloc family: in every module that has one, since each may serve some callers. */
#pragma once

#include "base/target_syntax.h"
#include "base/vec.h"

/* Appends struct found_site for the modules that are newer than `since`. Returns 0 or a negative errno. */
int resolve_allocator(const struct target *target, uint64_t since, struct vec *sites);
