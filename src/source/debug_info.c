#include "source/debug_info.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "core/elf/debug_file.h"
#include "core/modules/module_file.h"
#include "source/files/confine_libdw.h"
#include "source/files/debuginfod.h"
#include "source/files/split_units.h"
#include "source/files/zstd.h"

struct debug_info {
	Dwarf *dwarf;
	const char *fault;
	struct elf_file separate; /* a debug file that the module has not opened for its symbols */
	struct elf_file shared;	  /* what dwz has moved out */
	bool has_looked, has_fetched;
};

static struct hash_map by_module = {.entries.on_heap = true};

static Dwarf *dwarf_of(Elf *elf)
{
	Dwarf *dwarf;
	Dwarf_Off next;

	unpack_zstd_sections(elf);
	dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (dwarf && dwarf_nextcu(dwarf, 0, &next, NULL, NULL, NULL, NULL) >= 0)
		return dwarf;
	dwarf_end(dwarf);
	elf_end(elf);
	return NULL;
}

/* libelf rewrites the header of a section that it decompresses. The mapping is private. */
static Dwarf *dwarf_in(const struct elf_file *file)
{
	if (!file->has_sections || !file->inode ||
	    mprotect((void *)file->image.data, file->image.size, PROT_READ | PROT_WRITE))
		return NULL;
	return dwarf_of(elf_memory((char *)file->image.data, file->image.size));
}

/* A debug file's sections are mostly compressed, and libdw has its own copy of each by now. Their headers come last. */
static Dwarf *dwarf_in_debug_file(const struct elf_file *file)
{
	Dwarf *dwarf = dwarf_in(file);
	Elf64_Ehdr *header = (Elf64_Ehdr *)file->image.data;

	if (dwarf && header)
		madvise(header, align_down(MIN(header->e_shoff, file->image.size), getpagesize()), MADV_DONTNEED);
	return dwarf;
}

/* Only from a descriptor does libdw learn the folder in which to look for .dwo files with relative names. */
static Dwarf *dwarf_in_own_file(const struct module *module)
{
	int fd = module->file.has_sections ? elf_file_opener(module->path) : -1;
	struct stat status;
	Dwarf *dwarf;

	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == module->file.inode &&
	    (size_t)status.st_size == module->file.image.size) {
		dwarf = dwarf_of(elf_begin(fd, ELF_C_READ_MMAP, NULL));
		if (dwarf)
			elf_cntl(dwarf_getelf(dwarf), ELF_C_FDDONE);
	} else {
		dwarf = dwarf_in(&module->file);
	}
	if (fd >= 0)
		close(fd);
	return dwarf;
}

/* Takes over the descriptor. */
static Dwarf *dwarf_with_id(int fd, struct bytes build_id, struct elf_file *file)
{
	Dwarf *dwarf = NULL;

	if (fd < 0)
		return NULL;
	if (!elf_file_map(fd, file) && file->build_id.size == build_id.size &&
	    memcmp(file->build_id.data, build_id.data, build_id.size) == 0)
		dwarf = dwarf_in(file);
	close(fd);
	if (!dwarf)
		elf_file_close(file);
	return dwarf;
}

/* A relative name starts from the folder of the debug file, which is one of these. */
static Dwarf *find_shared(const struct module *module, const char *name, struct bytes build_id, struct elf_file *file)
{
	static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
	int folder_length = (int)(file_name(module->path) - module->path);
	char path[PATH_MAX];
	Dwarf *dwarf = NULL;

	if (debug_file_path(path, build_id))
		dwarf = dwarf_with_id(elf_file_opener(path), build_id, file);
	if (!dwarf && *name == '/')
		dwarf = dwarf_with_id(elf_file_opener(name), build_id, file);
	for (size_t i = 0; !dwarf && *name != '/' && i < COUNT_OF(places); i++) {
		snprintf(path, sizeof path, "%s%.*s%s%s", places[i][0], folder_length, module->path, places[i][1],
			 name);
		dwarf = dwarf_with_id(elf_file_opener(path), build_id, file);
	}
	if (!dwarf && strstr(name, "/.dwz/")) {
		snprintf(path, sizeof path, DEBUG_ROOT "%s", strstr(name, "/.dwz/"));
		dwarf = dwarf_with_id(elf_file_opener(path), build_id, file);
	}
	return dwarf ? dwarf : dwarf_with_id(debuginfod_fetch(build_id), build_id, file);
}

static void adopt(struct debug_info *info, const struct module *module, Dwarf *dwarf)
{
	const char *name;
	const void *id;
	ssize_t id_size = dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &id) : 0;
	Dwarf *shared = id_size > 0 ? find_shared(module, name, (struct bytes){id, id_size}, &info->shared) : NULL;

	if (dwarf)
		package_open(dwarf, module->path);
	if (shared)
		dwarf_setalt(dwarf, shared);
	if (shared || !id_size)
		info->dwarf = dwarf;
	else
		info->fault = "the file into which dwz moved a part of its DWARF is missing";
}

static Dwarf *find_at_hand(struct module *module, struct debug_info *info)
{
	Dwarf *dwarf = dwarf_in_own_file(module);

	if (dwarf)
		return dwarf;
	/* module_open() has looked already if the file lacks symbols. */
	if (module->debug.image.data || !module->file.symtab.count)
		return dwarf_in_debug_file(&module->debug);
	debug_file_open(module->path, &module->file, &info->separate);
	dwarf = dwarf_in_debug_file(&info->separate);
	if (!dwarf)
		elf_file_close(&info->separate);
	return dwarf;
}

static struct debug_info *look_up(struct module *module, bool may_fetch)
{
	static struct debug_info none;
	uint64_t *known = hash_map_put(&by_module, (uintptr_t)module);
	struct bytes build_id;
	struct debug_info *info;

	if (known && !*known)
		*known = (uintptr_t)calloc(1, sizeof *info);
	if (!known || !*known || module->is_vdso || module_open(module))
		return &none;
	info = (struct debug_info *)*known;
	if (!confine_libdw()) {
		info->fault = "this build of libdw cannot be kept from opening files by itself";
		return info;
	}
	elf_version(EV_CURRENT);
	if (!info->has_looked)
		adopt(info, module, find_at_hand(module, info));
	info->has_looked = true;
	build_id = module->file.build_id;
	if (may_fetch && !info->has_fetched && !info->dwarf && !info->fault)
		adopt(info, module, dwarf_with_id(debuginfod_fetch(build_id), build_id, &info->separate));
	info->has_fetched |= may_fetch;
	return info;
}

Dwarf *module_dwarf(struct module *module)
{
	return look_up(module, true)->dwarf;
}

Dwarf *module_dwarf_at_hand(struct module *module)
{
	return look_up(module, false)->dwarf;
}

const struct symbol_table *module_dwarf_symbols(struct module *module)
{
	const struct debug_info *info = look_up(module, false);

	return info->separate.symtab.count ? &info->separate.symtab : &module->tables[LOCAL];
}

const char *module_dwarf_fault(struct module *module)
{
	const struct debug_info *info = (struct debug_info *)hash_map_get(&by_module, (uintptr_t)module);

	return info ? info->fault : NULL;
}
