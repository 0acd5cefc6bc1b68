/* The program and its libraries, as the loader has them mapped. Everything here needs the library's lock. */
#pragma once

#include "base/hash_map.h"
#include "base/vec.h"
#include "core/elf/elf_file.h"
#include "core/go/table.h"

#define VERSION_HIDDEN 0x8000 /* in an entry of version_indexes */

enum symbol_source { EXPORTED, LOCAL, SYMBOL_SOURCES };

struct module_facts;
struct function_table;

/* name_search.c's. */
struct source_index {
	struct hash_map chains, parameters;
	struct vec links;
	struct vec names, name_places; /* of all mangled functions, once; for each symbol where its own starts, or 0 */
	struct vec families;	       /* of symbols that may be overloads of each other */
	unsigned overload_searches;
	struct vec spellers;	       /* lists of the symbols that spell out a word, each ending in 0 */
	struct hash_map lists_by_word; /* where one starts, plus 1 */
	uint64_t looked_at;	       /* symbols, by searches without the index */
};

/* flow/unknown_code.c's. */
struct unknown_code {
	struct vec references; /* of struct reference */
	struct hash_map targets;
	bool is_loaded;
};

/* A bucket has the number of its first symbol. A hash follows for each from `first` on, odd for a bucket's last. */
struct gnu_hash {
	const uint32_t *buckets; /* NULL if the module has no such table */
	uint32_t bucket_count, first;
};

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
	bool is_own;	      /* libprobe or its shim */
	bool is_dependency;   /* loaded only because libprobe needs it */
	bool is_offline;      /* mapped by us, only to be read */
	bool is_apart;	      /* dlmopen() loaded it into another namespace */
	bool shows_overloads; /* their names have their parameters, as the command's reports need */
	bool takes_go;	      /* the command has read it, and so its Go code may be probed */
	bool present;

	/* For a file that stands for a module of another process: what an IFUNC chose there, or 0. Otherwise NULL. */
	uintptr_t (*ifunc_choice)(const struct module *module, uintptr_t resolver);

	/* From memory, so it holds whatever became of the file. */
	const Elf64_Dyn *dynamic;
	struct gnu_hash gnu_hash;
	const Elf64_Half *version_indexes;
	uintptr_t version_definitions;
	struct symbol_table tables[SYMBOL_SOURCES];

	/* From module_open() on. */
	bool opened;
	uintptr_t text_low, text_high; /* around all of its executable segments */
	const char *file_fault;	       /* why `file` is empty or incomplete */
	struct elf_file file, debug;
	struct bytes frame_index; /* see module_unwind_header() */
	struct vec text_copy;	  /* stands in for the file */
	struct go_table go;
	const char *go_fault;	/* why its Go code cannot be probed */
	struct vec go_symbols;	/* holds tables[LOCAL] */
	struct vec symbol_copy; /* see module_copy_symbols() */
#ifdef AGENT
	struct module_facts *facts; /* and this for both */
	struct vec functions;	    /* those that `probe` has told of */
#endif

	/* What has been found out so far. */
	struct function_table *function_table; /* mapped */
	size_t function_table_bytes;
	struct vec branch_targets;		       /* a bit for each byte of its text */
	bool has_branch_targets, seeks_branch_targets; /* atomic, since `probe` searches on another thread */
	bool has_functions, has_blocked_code, has_all_rseq_sections;
	struct vec rseq_sections;
	struct unknown_code unknown_code;
	struct vec name_index;
	unsigned lookups;
	struct source_index source_index;
	ptrdiff_t errno_offset;	   /* from the thread pointer, if it is apart, probed and has a libc; else 0 */
	uint32_t runtime_searched; /* the last symbol that was looked at */
	bool is_runtime, was_searched_for_stretch;
};

extern struct module *modules;
extern uint64_t modules_serial; /* the last that was given out */

/* Sets `low` and `high` from the bias and the program headers. */
void module_find_extent(struct module *module);

static inline bool module_holds(const struct module *module, uintptr_t address)
{
	return address >= module->low && address < module->high;
}

struct module *module_at(uintptr_t address);
struct module *module_libc(void);
bool module_is_system(const struct module *module); /* libc or the loader */
bool module_is_static(const struct module *module); /* a program with no loader, which holds its libc */

/* The loaded segment that holds the address, if it has these PF_ flags. */
const Elf64_Phdr *module_segment(const struct module *module, uintptr_t address, unsigned flags);

/* That segment's memory, as far as the file fills it. */
struct bytes module_memory(const struct module *module, uintptr_t address);

/* The first program header of this type, or NULL. */
const Elf64_Phdr *module_header(const struct module *module, uint32_t type);

/* Tells a library from another that was later loaded in its place. Text is left out, since we change it. */
uint64_t module_fingerprint(const struct module *module);
