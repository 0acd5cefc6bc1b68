/* Finds the functions that a running process has, in its own memory. */
#include <gnu/lib-names.h>
#include <sys/mman.h>

#include "cli/cli.h"
#include "cli/process.h"
#include "core/symbols.h"
#include "report/joining.h"

#define HEADERS_MAX 64
#define TABLES_MAX (64 << 20)

/* A module's exported symbols, copied out of the process, since its file may have been replaced. */
struct image {
	struct module module;
	Elf64_Phdr headers[HEADERS_MAX];
	uintptr_t remote_bias;
};

static void copy_segment(const struct process *process, const struct image *image, const Elf64_Phdr *segment)
{
	if (segment && segment->p_vaddr + image->module.bias >= image->module.low &&
	    segment->p_filesz <= segment->p_memsz &&
	    segment->p_memsz <= image->module.high - image->module.bias - segment->p_vaddr &&
	    segment->p_vaddr + image->module.bias < image->module.high)
		process_read(process, image->remote_bias + segment->p_vaddr,
			     (void *)(image->module.bias + segment->p_vaddr), MIN(segment->p_filesz, TABLES_MAX));
}

static bool image_open(const struct process *process, const struct mapping *first, struct image *image)
{
	struct module *module = &image->module;
	const Elf64_Phdr *load, *dynamic;
	size_t size = 0;
	Elf64_Ehdr header;
	void *memory;

	*module = (struct module){.headers = image->headers};
	if (!first || !process_read(process, first->start, &header, sizeof header) || header.e_phnum > HEADERS_MAX ||
	    !process_read(process, first->start + header.e_phoff, image->headers, header.e_phnum * sizeof(Elf64_Phdr)))
		return false;
	module->header_count = header.e_phnum;
	load = module_header(module, PT_LOAD);
	dynamic = module_header(module, PT_DYNAMIC);
	for (size_t i = 0; load && i < header.e_phnum; i++)
		if (image->headers[i].p_type == PT_LOAD)
			size = MAX(size,
				   (uint32_t)(image->headers[i].p_vaddr - load->p_vaddr) +
					   MIN(image->headers[i].p_filesz | image->headers[i].p_memsz, UINT32_MAX));
	memory = dynamic ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
			 : MAP_FAILED;
	if (!load || memory == MAP_FAILED)
		return false;
	module->low = (uintptr_t)memory;
	module->high = module->low + size;
	module->bias = module->low - load->p_vaddr;
	image->remote_bias = first->start - load->p_vaddr;
	copy_segment(process, image, load);
	copy_segment(process, image, dynamic);
	/* The loader has turned some of the entries into addresses in that process. */
	for (uintptr_t at = module->bias + dynamic->p_vaddr;
	     at >= module->low && at + sizeof(Elf64_Dyn) <= module->high && ((Elf64_Dyn *)at)->d_tag;
	     at += sizeof(Elf64_Dyn))
		if (((Elf64_Dyn *)at)->d_un.d_ptr - first->start < size)
			((Elf64_Dyn *)at)->d_un.d_ptr -= image->remote_bias;
	dynamic_read(module);
	return true;
}

static uintptr_t image_export(struct image *image, const char *name)
{
	uintptr_t address = symbol_export(&image->module, name);

	return address ? address - image->module.bias + image->remote_bias : 0;
}

static void image_close(struct image *image)
{
	munmap((void *)image->module.low, image->module.high - image->module.low);
}

/* A file that is only being read is mapped in one piece, with no code. */
static const struct mapping *find_module(const struct process *process, const char *name, const char *path)
{
	const struct mapping *first = NULL;

	VEC_EACH(&process->maps.mappings, const struct mapping, mapping) {
		if (name ? !starts_with(file_name(mapping->path), name) : strcmp(mapping->path, path) != 0)
			continue;
		first = mapping->offset ? first : mapping;
		if (mapping->protection & PROT_EXEC)
			return first;
	}
	return NULL;
}

void find_addresses(struct process *process, const char *program)
{
	struct image image;

	if (image_open(process, find_module(process, LIBC_SO, NULL), &image)) {
		process->dlopen = image_export(&image, "_dl_find_object") ? image_export(&image, "dlopen") : 0;
		process->dlsym = image_export(&image, "dlsym");
		process->dlerror = image_export(&image, "dlerror");
		process->malloc = image_export(&image, "malloc");
		process->free = image_export(&image, "free");
		process->errno_location = image_export(&image, "__errno_location");
		image_close(&image);
	}
	if (image_open(process, find_module(process, LD_SO, NULL), &image)) {
		process->loader_state = image_export(&image, "_rtld_global");
		if (process->loader_state)
			process->loader_state_size =
				symbol_get(&image.module, symbol_find(&image.module, "_rtld_global", 0)).elf->st_size;
		image_close(&image);
	}
	if (image_open(process, find_module(process, SHIM_NAME, NULL), &image)) {
		process->join = image_export(&image, JOIN_FUNCTION);
		image_close(&image);
	}
	if (image_open(process, find_module(process, NULL, program), &image)) {
		process->allocating_program =
			image_export(&image, "malloc") ? find_module(process, NULL, program)->inode : 0;
		image_close(&image);
	}
}
