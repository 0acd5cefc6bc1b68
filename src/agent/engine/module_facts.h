/*
 * What the agent knows of a module's code: only what `probe` has told it about the surroundings of sites. This takes
 * the place of the library's files that read a module's file, analyse it, or need Capstone.
 */
#pragma once

#include "core/modules/branch_targets.h" /* provided here */
#include "session/messages.h"

/* Takes a struct module_answer and what follows it. Sets *file. */
int module_facts_take(struct module *module, struct message *answer, uint32_t *file, bool *is_from);

/* Visits each stretch of a module's text that is near a site. */
void module_excerpts_each(const struct module *module,
			  void (*visit)(const struct module *module, uintptr_t low, uintptr_t high));

static inline struct module_key module_key(const struct module *module)
{
	return (struct module_key){module->low, module->fingerprint};
}
