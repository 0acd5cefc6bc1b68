/* Another process's memory, and the ELF modules in it. No file of the process's is opened. */
#pragma once

#include <elf.h>

#include "base/proc_maps.h"

struct remote_export {
	const char *name;
	uintptr_t start, end;
	bool is_function;
};

struct remote_module {
	uintptr_t start; /* of its ELF header */
	uintptr_t bias, end, dynamic, eh_frame_hdr;
	const char *name;
	bool is_libc, is_loader; /* glibc's. musl's one module holds no lock that the agent needs */
	bool is_program;
	bool exports_read;
	struct vec exports, names;	  /* filled by remote_exports() */
	const struct mapping *last_asked; /* spares the next frame in it a read of the headers */
	struct remote_module *next;
};

struct address_space {
	int memory; /* /proc/PID/mem */
	struct maps maps;
	uintptr_t loader_start, program_entry, vdso;
	struct remote_module *modules; /* those that have been asked for */
};

/* Complains. The mappings are those of this moment. Close it even after a failure. */
bool space_open(pid_t pid, struct address_space *space);
void space_close(struct address_space *space);

bool space_read(const struct address_space *space, uintptr_t address, void *to, size_t size);
bool space_write(const struct address_space *space, uintptr_t address, const void *from, size_t size);

bool space_has_elf_header(const struct address_space *space, uintptr_t address);

/* The module whose file is mapped there, the vDSO included; or NULL. */
struct remote_module *space_module(struct address_space *space, uintptr_t address);

/* The address just after some system call instruction, or 0. */
uintptr_t space_find_syscall(const struct address_space *space);
