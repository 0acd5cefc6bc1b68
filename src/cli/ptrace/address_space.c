#include "cli/ptrace/address_space.h"

#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/libc_names.h"
#include "cli/ptrace/permission.h"
#include "cli/ptrace/thread_status.h"
#include "query/complaint.h"

#define HEADERS_MAX 64
#define CHUNK 4096

static void read_auxiliary_vector(pid_t tid, struct address_space *space)
{
	struct vec entries = {0};

	read_thread_file(tid, tid, "auxv", &entries);
	VEC_EACH(&entries, const Elf64_auxv_t, entry) {
		if (entry->a_type == AT_BASE)
			space->loader_start = entry->a_un.a_val;
		else if (entry->a_type == AT_ENTRY)
			space->program_entry = entry->a_un.a_val;
		else if (entry->a_type == AT_SYSINFO_EHDR)
			space->vdso = entry->a_un.a_val;
	}
	vec_free(&entries);
}

bool space_open(pid_t pid, struct address_space *space)
{
	pid_t tid = live_thread(pid);
	char path[64];

	*space = (struct address_space){.memory = -1};
	if (!tid)
		return complain("it has exited");
	snprintf(path, sizeof path, "/proc/%d/mem", tid);
	space->memory = open(path, O_RDWR | O_CLOEXEC);
	if (space->memory < 0 && errno != EACCES && errno != EPERM)
		return complain("it is a kernel thread, or has just exited");
	if (space->memory < 0 || maps_read(tid, &space->maps))
		return complain_of_permission(pid);
	read_auxiliary_vector(tid, space);
	return true;
}

void space_close(struct address_space *space)
{
	while (space->modules) {
		struct remote_module *module = space->modules;

		space->modules = module->next;
		vec_free(&module->exports);
		vec_free(&module->names);
		free(module);
	}
	if (space->memory >= 0)
		close(space->memory);
	maps_free(&space->maps);
	*space = (struct address_space){.memory = -1};
}

bool space_read(const struct address_space *space, uintptr_t address, void *to, size_t size)
{
	return pread(space->memory, to, size, (off_t)address) == (ssize_t)size;
}

bool space_write(const struct address_space *space, uintptr_t address, const void *from, size_t size)
{
	return pwrite(space->memory, from, size, (off_t)address) == (ssize_t)size;
}

bool space_has_elf_header(const struct address_space *space, uintptr_t address)
{
	char magic[SELFMAG];

	return space_read(space, address, magic, sizeof magic) && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Returns how many there are in the ELF file whose header is at `start`, or 0. */
static size_t read_segments(const struct address_space *space, uintptr_t start, Elf64_Phdr segments[HEADERS_MAX])
{
	Elf64_Ehdr header;

	if (!space_read(space, start, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > HEADERS_MAX ||
	    !space_read(space, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
		return 0;
	return header.e_phnum;
}

/* Whether the mapping holds a segment of code just where it would be if the module began with `first`. */
static bool holds_code_from(const struct address_space *space, const struct mapping *mapping,
			    const struct mapping *first)
{
	Elf64_Phdr segments[HEADERS_MAX];
	size_t count = read_segments(space, first->start, segments);
	const Elf64_Phdr *lowest = NULL;

	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		lowest = lowest ?: segment;
		if (segment->p_flags & PF_X &&
		    first->start + (segment->p_vaddr - segment->p_offset) - (lowest->p_vaddr - lowest->p_offset) ==
			    mapping->start - mapping->offset)
			return true;
	}
	return false;
}

/*
 * The mapping, at or below this one, with which its module begins. The vdso and the agent have no file. lld and mold
 * let segments share a page of the file, so the first page of a small one is mapped several times, header and all.
 */
static const struct mapping *first_mapping(const struct address_space *space, const struct mapping *mapping)
{
	const struct mapping *first = NULL;

	if (!mapping->inode)
		return mapping->protection & PROT_EXEC ? mapping : NULL;
	for (size_t i = mapping - VEC_AT(&space->maps.mappings, const struct mapping, 0) + 1; i--;) {
		const struct mapping *other = VEC_AT(&space->maps.mappings, const struct mapping, i);

		if (other->inode == mapping->inode && !other->offset &&
		    (!first || (mapping->protection & PROT_EXEC && holds_code_from(space, mapping, other))))
			first = other;
	}
	return first;
}

static bool read_headers(const struct address_space *space, struct remote_module *module)
{
	Elf64_Phdr segments[HEADERS_MAX];
	size_t count = read_segments(space, module->start, segments), first = 0;

	while (first < count && segments[first].p_type != PT_LOAD)
		first++;
	if (first == count)
		return false;
	module->bias = module->start - (segments[first].p_vaddr - segments[first].p_offset);
	for (size_t i = 0; i < count; i++) {
		uintptr_t address = module->bias + segments[i].p_vaddr;

		if (segments[i].p_type == PT_LOAD)
			module->end = MAX(module->end, address + segments[i].p_memsz);
		else if (segments[i].p_type == PT_DYNAMIC)
			module->dynamic = address;
		else if (segments[i].p_type == PT_GNU_EH_FRAME)
			module->eh_frame_hdr = address;
	}
	return true;
}

struct remote_module *space_module(struct address_space *space, uintptr_t address)
{
	const struct mapping *mapping = maps_find(&space->maps, address);
	const struct mapping *first;
	struct remote_module *module;

	if (!mapping)
		return NULL;
	for (module = space->modules; module; module = module->next)
		if (module->last_asked == mapping)
			return module;
	first = first_mapping(space, mapping);
	if (!first)
		return NULL;
	module = space->modules;
	while (module && module->start != first->start)
		module = module->next;
	if (module) {
		module->last_asked = mapping;
		return module;
	}
	module = calloc(1, sizeof *module);
	if (!module)
		return NULL;
	module->start = first->start;
	module->last_asked = mapping;
	if (!read_headers(space, module)) {
		free(module);
		return NULL;
	}
	module->name = file_name(first->path);
	module->is_libc = starts_with(module->name, LIBC_SO) || starts_with(module->name, "libc-2.");
	module->is_loader =
		(module->start == space->loader_start || starts_with(module->name, LD_SO)) && !names_musl(module->name);
	module->is_program = space->program_entry >= module->start && space->program_entry < module->end;
	module->next = space->modules;
	space->modules = module;
	return module;
}

static uintptr_t find_syscall_in(const struct address_space *space, const struct mapping *mapping)
{
	const struct syscall_instruction *wanted = &arch_syscall_instruction;
	uint8_t code[CHUNK];

	for (uintptr_t at = mapping->start; at < mapping->end && space_read(space, at, code, CHUNK); at += CHUNK)
		for (size_t i = 0; i + wanted->size <= CHUNK; i += wanted->alignment)
			if (memcmp(code + i, wanted->bytes, wanted->size) == 0)
				return at + i + wanted->size;
	return 0;
}

uintptr_t space_find_syscall(const struct address_space *space)
{
	const struct mapping *vdso = space->vdso ? maps_find(&space->maps, space->vdso) : NULL;
	uintptr_t found = vdso && vdso->protection & PROT_EXEC ? find_syscall_in(space, vdso) : 0;

	VEC_EACH(&space->maps.mappings, const struct mapping, mapping)
		if (!found && mapping->inode && mapping->protection == (PROT_READ | PROT_EXEC))
			found = find_syscall_in(space, mapping);
	return found;
}
