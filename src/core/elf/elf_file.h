/*
 * What only an ELF file's sections can tell. The file is untrusted. libelf is not used here, because it would bring
 * zlib into the program, where that would displace the program's own.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
	const uint8_t *data;
	size_t size;
};

struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	const char *strings; /* ends with a NUL */
	size_t strings_size;
};

struct elf_file {
	struct bytes image; /* mapped */
	uint64_t inode;
	bool has_sections;
	bool is_go;
	bool has_lines;	 /* a line table */
	bool names_llvm; /* among its compilers */
	struct symbol_table symtab;
	struct bytes build_id, debuglink, debugdata, markers;
	uint64_t marker_base;
	struct bytes rseq_table; /* of struct rseq_cs */
	uint64_t rseq_address;
	uint64_t eh_frame, eh_frame_size;
	uint64_t code_low, code_high; /* around all executable sections; both 0 with none */
	bool has_landing_pads;	      /* .gcc_except_table */
	struct {
		uint64_t start, size;
	} plts[4];
};

/* Maps a file and reads its sections. Returns 0 or a negative errno: -ENOEXEC if it is not 64-bit ELF of our kind. */
int elf_file_open(const char *path, struct elf_file *file);

/* How that opens it, like open(). The command opens files as the process would that it reads them for. */
extern int (*elf_file_opener)(const char *path);

/* The same for a file that is open. */
int elf_file_map(int fd, struct elf_file *file);

/* The same for an image that is already mapped, which elf_file_close() unmaps. */
int elf_file_parse(struct bytes image, struct elf_file *file);

/* Takes whole pages of a file's segments out of our memory until they are read again. */
void elf_file_let_go(const struct elf_file *file, size_t offset, size_t size);

void elf_file_close(struct elf_file *file);

/* The program headers, or NULL if they or a segment lie past the end of the file. */
const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *count);

/* Takes the next note of this owner and type off the front of `notes`. */
bool elf_next_note(struct bytes *notes, const char *owner, uint32_t type, struct bytes *content);

static inline const char *symbol_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
	return symbol->st_name < table->strings_size ? table->strings + symbol->st_name : "";
}
