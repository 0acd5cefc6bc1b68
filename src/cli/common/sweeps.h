/*
 * The two searches of a module's whole text. Each may be started ahead, and then runs beside the analysis. The module
 * must be open, and one thread at a time may call these.
 */
#pragma once

#include "core/modules/module_file.h"

void sweep_for_system_calls(struct module *module);

/* Like arch_find_system_call(), in this module's text. */
size_t next_system_call(struct module *module, struct code_view text, size_t offset);

/* The module's functions must be loaded. Does nothing where no plan needs branch targets. */
void sweep_for_branch_targets(struct module *module);

/* Waits for that sweep if it was started. Only then may the module's branch targets be used or loaded. */
void await_branch_targets(struct module *module);

/* Finds function_flow() and function_entered() of all its functions, if `wanted` is much of them. */
void sweep_functions(struct module *module, size_t wanted);
void await_functions(struct module *module);
