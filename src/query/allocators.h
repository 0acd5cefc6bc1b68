/* The targets of `heap`: the malloc family, or the functions that --alloc and --free name. */
#pragma once

#include "base/vec.h"
#include "query/value_spec.h"

/* The columns of a function that allocates, of which the last two may be left out. One that frees has only its block.
 */
enum { HEAP_SIZE, HEAP_NEW_BLOCK, HEAP_OLD_BLOCK, HEAP_COUNT, HEAP_COLUMNS };

/* Moves the specs of --alloc and --free to `specs`, with their columns; or if there are none, adds the family's. */
bool allocators_make_specs(struct vec *allocators, struct vec *deallocators, struct vec *specs);
