/* Makes a module of a file that is not loaded. */
#pragma once

#include "core/modules/module.h"

/* Adds a file that is not loaded, so that it can be listed or its addresses named. */
int module_add_file(const char *path, struct module **module);

/* The same for a file that is mapped, which the module takes over. `fd` is that file, or -1. */
int module_add_elf(struct elf_file *file, int fd, const char *loaded_as, const char *path, struct module **module);

/* Gives back the memory of a part of its file that will seldom be read again. */
void module_let_go(const struct module *module, const void *data, size_t size);

/* Its symbols then stay as they are, whatever becomes of the file. Returns false if memory is out. */
bool module_copy_symbols(struct module *module);
