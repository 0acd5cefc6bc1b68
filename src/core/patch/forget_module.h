/* Notices that a module went away with our patches in it, and forgets them. */
#pragma once

#include "core/modules/module.h"

/* Whether our patches in a module are still there, as they are not once it was unloaded and loaded again. */
bool patches_present(const struct module *module);

/* For a module that is gone. */
void patches_forget(const struct module *module);
