/* Keeps the list of modules in step with the loader's. */
#pragma once

#include "core/modules/module.h"

/* Told of a module that is gone, before it is freed. With `still_here`, says whether a module that seems to be is. */
struct module_watcher {
	bool (*still_here)(const struct module *module);
	void (*gone)(struct module *module);
};

/* Brings the list up to date. A module appears once it is relocated. */
int modules_refresh(const struct module_watcher *watcher);
