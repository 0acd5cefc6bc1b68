/* A function as its source declares it, for listings. */
#pragma once

#include "core/modules/module.h"

#define PROTOTYPE_MAX 1024

struct function_description {
	char prototype[PROTOTYPE_MAX]; /* cut if it is too long, and empty if DWARF has only lines */
	const char *file;	       /* NULL if that is unknown. It lasts */
	unsigned line;
};

/*
 * For the function or inlined copy that `die_offset` names, or with 0 the real function that holds the address. What
 * DWARF does not say is left empty.
 */
void describe_function(struct module *module, uintptr_t address, uint64_t die_offset,
		       struct function_description *description);
