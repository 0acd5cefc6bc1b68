#include "core/modules/file_module.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/arch.h"
#include "core/modules/module_list.h"
#include "core/process/error.h"

#define PAGE_MAX 65536

/* Large files are mapped, since most of them is never read. */
static int place_segment(char *to, const Elf64_Phdr *segment, const struct elf_file *file, int fd)
{
	size_t page = sysconf(_SC_PAGESIZE),
	       head = MIN(align_up((uintptr_t)to, page) - (uintptr_t)to, segment->p_filesz);
	size_t middle = align_down(segment->p_filesz - head, page);
	const uint8_t *from = file->image.data + segment->p_offset;

	if (segment->p_filesz > segment->p_memsz || segment->p_vaddr + segment->p_memsz < segment->p_vaddr)
		return -ENOEXEC;
	if (!segment->p_filesz)
		return 0;
	if (fd < 0 || !middle || (segment->p_offset + head) % page)
		middle = 0;
	else if (mmap(to + head, middle, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
		      (off_t)(segment->p_offset + head)) == MAP_FAILED)
		return -ENOMEM;
	memcpy(to, from, head);
	memcpy(to + head + middle, from + head + middle, segment->p_filesz - head - middle);
	return 0;
}

/* At the file's own addresses if those are free, so that it is planned as it would run. */
static int lay_out(struct module *shape, int fd)
{
	uintptr_t start;
	char *memory;
	int error = 0;

	module_find_extent(shape);
	if (shape->high <= shape->low || shape->high - shape->low > UINT32_MAX - PAGE_MAX)
		return -ENOEXEC;
	start = align_down(shape->low, PAGE_MAX);
	memory = mmap((void *)start, shape->high - start, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return -ENOMEM;
	shape->bias = (uintptr_t)memory - start;
	shape->low += shape->bias;
	shape->high += shape->bias;
	for (size_t i = 0; !error && i < shape->header_count; i++)
		if (shape->headers[i].p_type == PT_LOAD)
			error = place_segment((char *)(shape->bias + shape->headers[i].p_vaddr), &shape->headers[i],
					      &shape->file, fd);
	if (error)
		munmap(memory, shape->high - (uintptr_t)memory);
	return error;
}

static int fail_file(const char *path, int error)
{
	if (error == -ENODATA)
		return fail(EINVAL, "%s: the ELF file is truncated", path);
	if (error == -ENOEXEC)
		return fail(EINVAL, "%s: not an ELF program or library for " ARCH_NAME, path);
	return fail(-error, "%s: %s", path, strerror(-error));
}

int module_add_elf(struct elf_file *file, int fd, const char *loaded_as, const char *path, struct module **module)
{
	struct module shape = {
		.is_offline = true, .shows_overloads = true, .takes_go = true, .file = *file, .inode = file->inode};
	int error;

	shape.headers = (Elf64_Phdr *)elf_file_segments(file, &shape.header_count);
	error = shape.headers ? lay_out(&shape, fd) : -ENODATA;
	if (error) {
		elf_file_close(file);
		return fail_file(loaded_as, error);
	}
	*module = module_add(&shape, loaded_as, path);
	return *module ? 0 : out_of_memory();
}

int module_add_file(const char *path, struct module **module)
{
	int fd = elf_file_opener(path);
	struct elf_file file;
	int error = fd < 0 ? -errno : elf_file_map(fd, &file);
	char *real = realpath(path, NULL);

	error = error ? fail_file(path, error) : module_add_elf(&file, fd, path, real ? real : path, module);
	if (fd >= 0)
		close(fd);
	free(real);
	return error;
}

/* Only pages that come straight from the file can be read again. */
void module_let_go(const struct module *module, const void *data, size_t size)
{
	const Elf64_Phdr *segment = module_segment(module, (uintptr_t)data, 0);
	uintptr_t start = align_up((uintptr_t)data + 1, PAGE_MAX), end = align_down((uintptr_t)data + size, PAGE_MAX);
	bool is_mapped = segment ? (module->bias + segment->p_vaddr - segment->p_offset) % sysconf(_SC_PAGESIZE) == 0 &&
					   end <= module->bias + segment->p_vaddr + segment->p_filesz
				 : (uintptr_t)data - (uintptr_t)module->file.image.data < module->file.image.size;

	if (module->file.inode && is_mapped && start < end)
		madvise((void *)start, end - start, MADV_DONTNEED);
}

static const void *move_to(char **room, const struct module *module, const void *data, size_t size)
{
	const void *copy = size ? memcpy(*room, data, size) : data;

	module_let_go(module, data, size);
	*room += align_up(size, sizeof(uint64_t));
	return copy;
}

bool module_copy_symbols(struct module *module)
{
	size_t versions = module->version_indexes ? module->tables[EXPORTED].count * sizeof(Elf64_Half) : 0;
	size_t size = align_up(versions, sizeof(uint64_t));
	char *room;

	if (module->symbol_copy.size)
		return true;
	for (const struct symbol_table *table = module->tables; table <= &module->tables[LOCAL]; table++)
		size += table->count * sizeof(Elf64_Sym) + align_up(table->strings_size, sizeof(uint64_t));
	room = vec_grow(&module->symbol_copy, size);
	if (!room)
		return false;
	module->version_indexes = move_to(&room, module, module->version_indexes, versions);
	for (struct symbol_table *table = module->tables; table <= &module->tables[LOCAL]; table++) {
		table->symbols = move_to(&room, module, table->symbols, table->count * sizeof(Elf64_Sym));
		table->strings = move_to(&room, module, table->strings, table->strings_size);
	}
	return true;
}
