/* Finds a module's rseq critical sections. Nothing obliges it to list them. */
#pragma once

#include "core/modules/functions.h"

#define RSEQ_SIGNATURE_SIZE 4

/* With the file's addresses. */
struct rseq_section {
	uint64_t start, size, abort;
};

/* Fills module->rseq_sections, with an empty one among them. Needs the functions, and returns false if memory is out.
 */
bool rseq_sections_load(struct module *module);

/* After that, adds those of the segments that were too large to search at once, if one may lie at the address. */
bool rseq_sections_load_for(struct module *module, uintptr_t address);
