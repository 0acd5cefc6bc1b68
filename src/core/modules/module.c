#include "core/modules/module.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "base/libc_interface.h"
#include "base/libc_names.h"
#include "base/util.h"

#define FINGERPRINT_BYTES 1024 /* of each note, which is more than a build id */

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

static bool has_page_of(const struct module *module, uintptr_t address)
{
	size_t page = getauxval(AT_PAGESZ);

	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		uintptr_t start = module->bias + header->p_vaddr;

		if (header->p_type == PT_LOAD && address >= align_down(start, page) &&
		    address < align_up(start + header->p_memsz, page))
			return true;
	}
	return false;
}

/* The kernel leaves the gaps between a program's or a loader's segments free, so anything else may lie there. */
struct module *module_at(uintptr_t address)
{
	struct module *innermost = NULL;

	for (struct module *module = modules; module; module = module->next) {
		if (!module_holds(module, address))
			continue;
		if (module_segment(module, address, 0))
			return module;
		if (has_page_of(module, address) && (!innermost || module->low > innermost->low))
			innermost = module;
	}
	return innermost;
}

struct module *module_libc(void)
{
	struct module *module = modules;

	while (module && !names_libc(module->name))
		module = module->next;
	return module;
}

bool module_is_system(const struct module *module)
{
	return module && (names_libc(module->name) || strcmp(module->name, LD_SO) == 0);
}

bool module_is_static(const struct module *module)
{
	return module->is_main && !module_header(module, PT_INTERP) && !module_is_system(module);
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

uint64_t module_fingerprint(const struct module *module)
{
	uint64_t hash = hash_bytes(HASH_SEED, module->headers, module->header_count * sizeof(Elf64_Phdr));

	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_NOTE && module_segment(module, module->bias + header->p_vaddr, PF_R))
			hash = hash_bytes(hash, (void *)(module->bias + header->p_vaddr),
					  MIN(header->p_filesz, FINGERPRINT_BYTES));
	return hash;
}
