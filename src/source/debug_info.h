/* Finds a module's DWARF. Its addresses are the file's: an address in the module, less `module->bias`. */
#pragma once

#include <elfutils/libdw.h>

#include "core/modules/module.h"

/*
 * Returns NULL if there is none. It is opened at first need, and stays open. It is looked for in the module's file, by
 * build id, by debuglink, and through debuginfod.
 */
Dwarf *module_dwarf(struct module *module);

/* The same, unless that would mean asking a server. */
Dwarf *module_dwarf_at_hand(struct module *module);

/* The symbols of the file that has the module's DWARF. With debuginfod, the module itself does not have them. */
const struct symbol_table *module_dwarf_symbols(struct module *module);

/* Why DWARF that was found cannot be used, or NULL. */
const char *module_dwarf_fault(struct module *module);
