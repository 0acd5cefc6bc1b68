/* Finds what may lead into the first bytes of a module's functions, which a patch of several instructions covers. */
#pragma once

#include "core/modules/functions.h"

#define ENTERED_BITS 16

/* Searches the whole module, once. Its functions must be loaded. Returns false if it cannot be known. */
bool branch_targets_load(struct module *module);

/* Whether a batch of so many sites should try to do without that search, which would take longer than all the rest. */
static inline bool is_too_large_to_search(const struct module *module, uintptr_t site, size_t batch_size)
{
	enum { SMALL_BATCH = 64, SEARCHED_BYTES_MAX = 4 << 20 };
	const Elf64_Phdr *segment = module_segment(module, site, PF_X);

	return batch_size < SMALL_BATCH && segment && segment->p_filesz > SEARCHED_BYTES_MAX;
}

/* After that: bit n is set if something may lead to the function's byte n. Bit 0 means nothing. */
uint16_t function_entered(const struct module *module, const struct function *function);

/* Whether a direct branch or call surely leads to this address of the text. It searches its segment each time. */
bool is_branch_target(struct module *module, uintptr_t address);
