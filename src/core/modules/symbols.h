/* A module's symbols by number and by name. */
#pragma once

#include "core/modules/module.h"

#define SYMBOLS_AHEAD 16 /* how early a pass over all symbols fetches their names, which lie in another order */

/* Numbers run through the exported symbols and then the local ones. 0 is none. */
struct symbol {
	const Elf64_Sym *elf;
	const char *name;
	uint32_t number;
	bool exported;
};

static inline uint32_t symbol_count(const struct module *module)
{
	return module->tables[EXPORTED].count + module->tables[LOCAL].count;
}

static inline struct symbol symbol_get(const struct module *module, uint32_t number)
{
	static const Elf64_Sym none;
	bool exported = number < module->tables[EXPORTED].count;
	const struct symbol_table *table = &module->tables[exported ? EXPORTED : LOCAL];
	const Elf64_Sym *elf;

	if (number >= symbol_count(module))
		return (struct symbol){&none, "", number};
	elf = &table->symbols[exported ? number : number - module->tables[EXPORTED].count];
	return (struct symbol){elf, symbol_name(table, elf), number, exported};
}

static inline bool has_function_type(const Elf64_Sym *symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF;
}

/* Whether it names a function's first byte, or an IFUNC's resolver. */
bool symbol_is_function(const struct module *module, struct symbol symbol);

/* The next defined symbol after `number` that has exactly this name, or 0. */
uint32_t symbol_find(struct module *module, const char *name, uint32_t number);

/* The same among the exports, which needs no search. */
uint32_t symbol_find_export(struct module *module, const char *name, uint32_t number);

/* Like symbol_find(), but it also gives the symbols that differ by the suffixes of clones, and some that do not match
 * at all. */
uint32_t symbol_find_kin(struct module *module, const char *name, uint32_t number);

/* The next look-up makes an index, which otherwise takes several. */
void symbols_expect_many_lookups(struct module *module);

/* The address of what the module exports under this name, or 0. */
uintptr_t symbol_export(struct module *module, const char *name);

bool symbol_is_imported(const struct module *module, const char *name);

/* Whether a symbol is a version other than the default one. */
bool symbol_is_old(const struct module *module, struct symbol symbol);

/* Whether only its own source file can name it. */
bool symbol_is_static(const struct module *module, struct symbol symbol);

/* Whether both are local, and listed under the same source file. */
bool symbols_share_file(const struct module *module, uint32_t a, uint32_t b);

/* Of two aliases, whether people would rather see `a`. */
bool symbol_is_plainer(const struct module *module, struct symbol a, struct symbol b);
