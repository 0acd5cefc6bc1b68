/* Writes what the agent needs to know of a module to plan its sites, so that it never has to read the file. */
#pragma once

#include "cli/analysis/found_site.h"
#include "cli/processes/mirror.h"

/* Appends a struct module_answer and what follows it. The sites are this module's, by address. */
bool put_module_facts(struct vec *answer, struct mirror *mirror, const struct found_site *sites, size_t count);
