/* Makes a module of a file that is not loaded. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/util.h"
#include "core/error.h"
#include "core/module.h"

/* Copies the segments to their own addresses if those are free, so that the file is planned as it would run. */
static int lay_out(struct module *shape, const struct elf_file *file)
{
	char *memory;

	module_find_extent(shape);
	if (shape->high <= shape->low || shape->high - shape->low > UINT32_MAX)
		return -ENOEXEC;
	shape->low = align_down(shape->low, 65536);
	memory = mmap((void *)shape->low, shape->high - shape->low, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return -ENOMEM;
	for (const Elf64_Phdr *header = shape->headers; header < shape->headers + shape->header_count; header++) {
		if (header->p_type != PT_LOAD)
			continue;
		if (header->p_filesz > header->p_memsz || header->p_vaddr + header->p_memsz < header->p_vaddr)
			return -ENOEXEC;
		memcpy(memory + (header->p_vaddr - shape->low), file->image.data + header->p_offset, header->p_filesz);
	}
	shape->bias = (uintptr_t)memory - shape->low;
	shape->low += shape->bias;
	shape->high += shape->bias;
	return 0;
}

int module_add_file(const char *path, struct module **module)
{
	struct module shape = {.is_offline = true};
	char *real = realpath(path, NULL);
	struct elf_file file;
	int error = elf_file_open(path, &file);

	if (!error) {
		shape.headers = (Elf64_Phdr *)elf_file_segments(&file, &shape.header_count);
		error = shape.headers ? lay_out(&shape, &file) : -ENODATA;
	}
	if (!error) {
		shape.inode = file.inode;
		*module = module_add(&shape, path, real ? real : path);
		error = *module ? 0 : -ENOMEM;
	}
	elf_file_close(&file);
	free(real);
	if (error == -ENOEXEC || error == -ENODATA)
		return fail(EINVAL, "%s: %s", path,
			    error == -ENODATA ? "the ELF file is truncated"
					      : "not an ELF program or library for " ARCH_NAME);
	return error ? fail(-error, "%s: %s", path, strerror(-error)) : 0;
}
