/* Looks at a probe's handlers: where they lie, and which detour they need. */
#pragma once

#include "core/hit/hook.h"
#include "core/modules/module.h"

/* Decides which detour each of the probe's handlers needs. */
void probe_classify(struct probe *probe);

/* Fails if one of them is not code. */
int probe_check_callbacks(const struct probe *probe);

bool probe_runs_code_of(const struct probe *probe, const struct module *module);
