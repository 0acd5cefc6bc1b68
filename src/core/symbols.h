/* A module's symbols by number and by name, and how their names are shown. */
#pragma once

#include "core/module.h"

#define NAME_MAX_SIZE 2048 /* longer demangled names stay mangled */

/* Numbers run through the exported symbols and then the local ones. 0 is none. */
struct symbol {
	const Elf64_Sym *elf;
	const char *name;
	uint32_t number;
	bool exported;
};

uint32_t symbol_count(const struct module *module);
struct symbol symbol_get(const struct module *module, uint32_t number);

/* Whether it names a function's first byte, or an IFUNC's resolver. */
bool symbol_is_function(const struct module *module, struct symbol symbol);

/* The next defined symbol after `number` that has exactly this name, or 0. */
uint32_t symbol_find(struct module *module, const char *name, uint32_t number);

/* The address of what the module exports under this name, or 0. */
uintptr_t symbol_export(struct module *module, const char *name);

bool symbol_is_imported(const struct module *module, const char *name);

/* Whether a symbol is a version other than the default one. */
bool symbol_is_old(const struct module *module, struct symbol symbol);

/* Of two aliases, whether people would rather see `a`. */
bool symbol_is_plainer(const struct module *module, struct symbol a, struct symbol b);

static inline bool is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* A C++ or Rust name without its parameters or hash, in a buffer that the next call reuses; any other as it is. */
const char *demangle(const char *name);
