/* Finds the functions and blocks of the source that an address lies in. */
#pragma once

#include "base/vec.h"
#include "source/values/dies.h"

struct source_position {
	Dwarf_Die unit;	    /* the one with the line table: for a split unit, its skeleton */
	Dwarf_Die function; /* the real one */
	uint64_t entry;	    /* of that */

	/* The innermost function or inlined copy, and then its blocks, from the outside in. */
	Dwarf_Die blocks[DIE_DEPTH_MAX];
	size_t block_count;
};

/* `pc` is the file's. Unless `die_offset` is 0, it names the function or inlined copy that blocks[0] is to be. */
bool find_position(Dwarf *dwarf, uint64_t pc, uint64_t die_offset, struct source_position *position);

/* Where the real function's prologue ends. */
uint64_t position_body(struct source_position *position);

/* False if DWARF has only its lines, and so makes it look as if it had no parameters and no result. */
bool function_has_values(Dwarf_Die *function);

/* A parameter as it was declared, and as this copy of the function has it. They may be the same. */
struct parameter_dies {
	Dwarf_Die declared, here;
};

/* Appends those of a function or an inlined copy, in the source's order. Returns false if memory is out. */
bool find_parameters(Dwarf_Die *function, struct vec *parameters);
