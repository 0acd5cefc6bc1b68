#include "source/files/confine_libdw.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "core/elf/elf_file.h"

struct library {
	uintptr_t bias;
	const Elf64_Dyn *dynamic;
	uintptr_t read_only_start, read_only_end; /* the pages that were protected once they were relocated */
};

static int open_confined(const char *path, int flags, ...)
{
	(void)flags;
	return elf_file_opener(path);
}

static int find_libdw(struct dl_phdr_info *info, size_t size, void *context)
{
	struct library *library = context;
	const char *name = file_name(info->dlpi_name);

	(void)size;
	if (!starts_with(name, "libdw.so") && !starts_with(name, "libdw-"))
		return 0;
	library->bias = info->dlpi_addr;
	for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
		uintptr_t start = library->bias + header->p_vaddr;

		if (header->p_type == PT_DYNAMIC)
			library->dynamic = (const Elf64_Dyn *)start;
		if (header->p_type == PT_GNU_RELRO) {
			library->read_only_start = align_down(start, getpagesize());
			library->read_only_end = align_down(start + header->p_memsz, getpagesize());
		}
	}
	return 1;
}

/* The loader has relocated those that are addresses. */
static uintptr_t dynamic_entry(const struct library *library, int64_t tag)
{
	for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* Returns how many slots it has rebound. */
static size_t rebind_opens(const struct library *library, int64_t table_tag, int64_t size_tag)
{
	const Elf64_Rela *relocations = (const Elf64_Rela *)dynamic_entry(library, table_tag);
	const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_entry(library, DT_SYMTAB);
	const char *names = (const char *)dynamic_entry(library, DT_STRTAB);
	size_t count = dynamic_entry(library, size_tag) / sizeof *relocations, rebound = 0;

	for (size_t i = 0; relocations && symbols && names && i < count; i++) {
		const char *name = names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;

		if (strcmp(name, "open") == 0 || strcmp(name, "open64") == 0) {
			*(uintptr_t *)(library->bias + relocations[i].r_offset) = (uintptr_t)open_confined;
			rebound++;
		}
	}
	return rebound;
}

static bool protect(const struct library *library, int protection)
{
	return !mprotect((void *)library->read_only_start, library->read_only_end - library->read_only_start,
			 protection);
}

bool confine_libdw(void)
{
	static bool is_confined;
	struct library library = {0};

	if (is_confined)
		return true;
	if (!dl_iterate_phdr(find_libdw, &library) || !library.dynamic || !protect(&library, PROT_READ | PROT_WRITE))
		return false;
	is_confined = rebind_opens(&library, DT_JMPREL, DT_PLTRELSZ) + rebind_opens(&library, DT_RELA, DT_RELASZ);
	protect(&library, PROT_READ);
	return is_confined;
}
