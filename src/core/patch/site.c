#include "core/patch/site.h"

#include "base/sparse_memory.h"
#include "core/hit/site_table.h"
#include "core/modules/execute_only.h"

static struct detour *spare_detours;

struct detour *site_add_detour(struct site *site, struct detour detour)
{
	struct detour *added = spare_detours ? spare_detours : allocate_for_good(sizeof *added);

	if (added) {
		spare_detours = added->next;
		*added = detour;
		added->next = site->detours;
		site->detours = added;
	}
	return added;
}

void site_drop_detour(struct detour **link)
{
	struct detour *dropped = *link;

	*link = dropped->next;
	dropped->next = spare_detours;
	spare_detours = dropped;
}

void read_unpatched(uintptr_t address, uint8_t *bytes, size_t size)
{
	memcpy(bytes, (const void *)address, size);
	for (uintptr_t at = address - (ARCH_PATCH_MAX - 1); at != address + size; at++) {
		const struct site *site = site_find(at);

		/* A byte that is not as we wrote it is someone else's: a debugger's, or a JIT's. */
		for (size_t i = 0; site && i < site->patch.length; i++)
			if (at + i - address < size && bytes[at + i - address] == site->patch.bytes[i])
				bytes[at + i - address] = site->patch.original[i];
	}
}

size_t read_module_code(const struct module *module, uintptr_t address, uint8_t *bytes, size_t size)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_X);

	if (!segment)
		return 0;
	execute_only_open();
	size = MIN(size, module->bias + segment->p_vaddr + segment->p_filesz - address);
	read_unpatched(address, bytes, size);
	return size;
}

struct detour *site_hop(const struct site *site, uintptr_t address)
{
	struct detour *hop = site->detours;

	while (hop && !(hop->is_hop && hop->code == address))
		hop = hop->next;
	return hop;
}
