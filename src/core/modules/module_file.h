/* Pairs a loaded module with its file, if the file on disk is still the one that was loaded. */
#pragma once

#include "arch/arch.h"
#include "core/modules/module.h"

/* Finds the module's file and its local symbols. */
int module_open(struct module *module);
void module_close(struct module *module);

static inline bool module_has_lines(const struct module *module)
{
	return module->file.has_lines || module->debug.has_lines;
}

static inline bool module_has_llvm_lines(const struct module *module)
{
	return module_has_lines(module) && (module->file.names_llvm || module->debug.names_llvm);
}

/* Up to `size` bytes of an opened module's text, as no one has patched it. */
struct code_view module_text(const struct module *module, uintptr_t address, size_t size);

/* The module's .eh_frame_hdr, and how many entries that has. One is made for an open module that has none. */
uintptr_t module_unwind_header(struct module *module, size_t *count);
