/* A module's dynamic section: its exported symbols and their versions, read from memory. */
#pragma once

#include "core/modules/module.h"

/* Fills in the module's exported symbols. */
void dynamic_read(struct module *module);

const char *dynamic_soname(const struct module *module);
bool dynamic_needs(const struct module *module, const char *soname);
const char *dynamic_version(const struct module *module, size_t symbol);

/*
 * A word that the loader sets to the address of this symbol, wherever it finds that, and then protects; or 0. A
 * thread-local symbol's address counts from the thread pointer.
 */
uintptr_t dynamic_address_slot(const struct module *module, const char *name, bool is_thread_local);

/* The name of the function whose address the loader puts into this word, or NULL. */
const char *dynamic_import_at(const struct module *module, uintptr_t slot);

/* Whether the module calls this function through a linker's stub. */
bool dynamic_has_stub(const struct module *module, const char *name);

/* The version that an imported symbol asks for, or "". */
const char *dynamic_needed_version(const struct module *module, size_t symbol);

/* Reports each word that a RELA entry points into the module itself. Other kinds keep their target in the word. */
typedef void pointer_visitor(void *context, uintptr_t word, uintptr_t target);
void dynamic_pointers(const struct module *module, pointer_visitor *visit, void *context);
