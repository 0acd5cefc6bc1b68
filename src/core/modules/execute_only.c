#include "core/modules/execute_only.h"

#include <string.h>
#include <sys/mman.h>

#include "arch/arch.h"
#include "core/modules/module.h"
#include "core/process/snapshot.h"

struct opened {
	uintptr_t start, size;
	int protection; /* as it was */
};

static struct vec opened;
static bool is_open;

static void open_mapping(const struct mapping *mapping)
{
	const struct module *module = module_at(mapping->start);
	struct opened range = {mapping->start, mapping->end - mapping->start, PROT_EXEC};

	if (module)
		range.protection |= arch_text_protection(module->headers, module->header_count, module->bias);
	if (vec_append(&opened, &range, sizeof range) &&
	    mprotect((void *)range.start, range.size, range.protection | PROT_READ))
		opened.size -= sizeof range;
}

void execute_only_open(void)
{
	if (is_open)
		return;
	is_open = true;
	VEC_EACH(&snapshot_maps()->mappings, const struct mapping, mapping)
		if (mapping->protection == PROT_EXEC && strcmp(mapping->path, "[vsyscall]") != 0)
			open_mapping(mapping);
	if (opened.size)
		snapshot_maps_changed();
}

void execute_only_close(void)
{
	VEC_EACH(&opened, const struct opened, range)
		mprotect((void *)range->start, range->size, range->protection);
	vec_free(&opened);
	is_open = false;
}
