/* The program and its libraries, as the loader has them mapped. Everything here needs the library's lock. */
#pragma once

#include "arch/arch.h"
#include "base/map.h"
#include "core/elf_file.h"

#define VERSION_HIDDEN 0x8000 /* in an entry of version_indexes */

enum symbol_source { EXPORTED, LOCAL, SYMBOL_SOURCES };

struct module {
	struct module *next; /* in load order */
	uint64_t serial;     /* rises with each module that appears */
	uintptr_t bias, low, high;
	uintptr_t entry_point; /* of the main program, which no call leads to */
	Elf64_Phdr *headers;
	size_t header_count;
	uint64_t fingerprint, inode;
	char *path;	 /* with links resolved */
	char *loaded_as; /* as the loader or exec was given it */
	char *name;	 /* the soname, or else the file's name */
	bool is_main, is_vdso;
	bool is_own;	    /* libprobe or its shim */
	bool is_dependency; /* loaded only because libprobe needs it */
	bool is_offline;    /* mapped by us, only to be read */
	bool present;

	/* From memory, so it holds whatever became of the file. */
	const Elf64_Dyn *dynamic;
	const Elf64_Half *version_indexes;
	uintptr_t version_definitions;
	struct symbol_table tables[SYMBOL_SOURCES];

	/* From module_open() on. */
	bool opened;
	const char *file_fault; /* why `file` is empty or incomplete */
	struct elf_file file, debug;
	struct vec text_copy; /* stands in for the file */

	/* Caches of functions.c, references.c and symbols.c. */
	struct vec functions;
	bool has_functions, has_references;
	struct vec name_index;
	unsigned lookups;
};

extern struct module *modules;
extern uint64_t modules_serial; /* the last that was given out */

/* Sets `low` and `high` from the bias and the program headers. */
void module_find_extent(struct module *module);

/* Appends a copy of `shape`, which has its bias, extent and program headers. */
struct module *module_add(struct module *shape, const char *loaded_as, const char *path);
void module_free(struct module *module);

/* Told of a module that is gone, before it is freed. With `still_here`, says whether a module that seems to be is. */
struct module_watcher {
	bool (*still_here)(const struct module *module);
	void (*gone)(struct module *module);
};

/* In loader.c. Brings the list up to date. A module appears once it is relocated. */
int modules_refresh(const struct module_watcher *watcher);

/* In offline.c. Adds a file that is not loaded, so that it can be listed or its addresses named. */
int module_add_file(const char *path, struct module **module);

/* Finds the module's file and its local symbols. In module_file.c, like module_text(). */
int module_open(struct module *module);

static inline bool module_holds(const struct module *module, uintptr_t address)
{
	return address >= module->low && address < module->high;
}

struct module *module_at(uintptr_t address);
struct module *module_libc(void);
bool module_is_system(const struct module *module); /* libc or the loader */

/* The loaded segment that holds the address, if it has these PF_ flags. */
const Elf64_Phdr *module_segment(const struct module *module, uintptr_t address, unsigned flags);

/* That segment's memory, as far as the file fills it. */
struct bytes module_memory(const struct module *module, uintptr_t address);

/* Up to `size` bytes of an opened module's text, as no one has patched it. */
struct code_view module_text(const struct module *module, uintptr_t address, size_t size);

/* The first program header of this type, or NULL. */
const Elf64_Phdr *module_header(const struct module *module, uint32_t type);

/* In dynamic.c. */
void dynamic_read(struct module *module);
const char *dynamic_soname(const struct module *module);
bool dynamic_needs(const struct module *module, const char *soname);
const char *dynamic_version(const struct module *module, size_t symbol);
