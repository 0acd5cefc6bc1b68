#include "core/module.h"

#include <gnu/lib-names.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/util.h"

struct module *modules;
uint64_t modules_serial;

const Elf64_Phdr *module_header(const struct module *module, uint32_t type)
{
	for (size_t i = 0; i < module->header_count; i++)
		if (module->headers[i].p_type == type)
			return &module->headers[i];
	return NULL;
}

const Elf64_Phdr *module_segment(const struct module *module, uintptr_t address, unsigned flags)
{
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_LOAD && address - module->bias - header->p_vaddr < header->p_filesz)
			return (header->p_flags & flags) == flags ? header : NULL;
	return NULL;
}

struct bytes module_memory(const struct module *module, uintptr_t address)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_R);

	return segment ? (struct bytes){(uint8_t *)(module->bias + segment->p_vaddr), segment->p_filesz}
		       : (struct bytes){0};
}

struct module *module_at(uintptr_t address)
{
	struct module *module = modules;

	while (module && !module_holds(module, address))
		module = module->next;
	return module;
}

struct module *module_libc(void)
{
	struct module *module = modules;

	while (module && strcmp(module->name, LIBC_SO) != 0)
		module = module->next;
	return module;
}

bool module_is_system(const struct module *module)
{
	return module && (strcmp(module->name, LIBC_SO) == 0 || strcmp(module->name, LD_SO) == 0);
}

void module_find_extent(struct module *module)
{
	module->low = UINTPTR_MAX;
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		if (header->p_type == PT_LOAD) {
			module->low = MIN(module->low, module->bias + header->p_vaddr);
			module->high = MAX(module->high, module->bias + header->p_vaddr + header->p_memsz);
		}
	}
}

void module_free(struct module *module)
{
	elf_file_close(&module->file);
	elf_file_close(&module->debug);
	vec_free(&module->text_copy);
	vec_free(&module->functions);
	vec_free(&module->name_index);
	free(module->headers);
	free(module->path);
	free(module->loaded_as);
	free(module->name);
	free(module);
}

static char *without_deleted(const char *path)
{
	static const char mark[] = " (deleted)";
	size_t length = strlen(path), kept = length - (sizeof mark - 1);

	return strndup(path, length >= sizeof mark && strcmp(path + kept, mark) == 0 ? kept : length);
}

/* Programs go by the name that they were started under: on Debian, redis-server is a link to redis-check-rdb. */
static bool is_link_to(const char *link, const char *path)
{
	return !starts_with(link, "/proc/") && !starts_with(link, "/dev/fd/") &&
	       same_file(file_id(link), file_id(path));
}

struct module *module_add(struct module *shape, const char *loaded_as, const char *path)
{
	struct module *module = malloc(sizeof *module), **end = &modules;
	size_t headers_size = shape->header_count * sizeof(Elf64_Phdr);
	const char *soname;

	if (!module)
		return NULL;
	dynamic_read(shape);
	soname = dynamic_soname(shape);
	*module = *shape;
	module->headers = malloc(headers_size);
	module->loaded_as = strdup(loaded_as);
	module->path = without_deleted(path);
	module->name =
		*soname ? strdup(soname) : without_deleted(file_name(is_link_to(loaded_as, path) ? loaded_as : path));
	if (!module->headers || !module->loaded_as || !module->path || !module->name) {
		module_free(module);
		return NULL;
	}
	memcpy(module->headers, shape->headers, headers_size);
	module->serial = ++modules_serial;
	module->present = true;
	module->is_own = starts_with(soname, "libprobe.so") || strcmp(soname, "libprobe-preload.so") == 0;
	while (*end)
		end = &(*end)->next;
	return *end = module;
}
