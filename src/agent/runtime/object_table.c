#include "agent/runtime/object_table.h"

#include <stdlib.h>

#include "base/syscalls.h"
#include "base/util.h"
#include "core/elf/eh_frame_index.h"
#include "core/modules/module.h"

/* Never freed, since a hit may be reading it. */
struct object {
	struct object *next;
	uintptr_t low, high, table;
	const struct link_map *map;
	bool is_present, is_noted, may_go;
};

static struct object *objects;

void object_table_note(const struct dl_phdr_info *info, const struct link_map *map, bool may_go)
{
	struct module shape = {
		.bias = info->dlpi_addr, .headers = (Elf64_Phdr *)info->dlpi_phdr, .header_count = info->dlpi_phnum};
	const Elf64_Phdr *header = module_header(&shape, PT_GNU_EH_FRAME);
	uintptr_t table = header ? shape.bias + header->p_vaddr : 0;
	struct object **link = &objects, *object;

	module_find_extent(&shape);
	for (; (object = *link); link = &object->next)
		if (object->low == shape.low && object->high == shape.high && (object->table == table || !may_go))
			break;
	if (!object && (object = malloc(sizeof *object))) {
		*object = (struct object){NULL, shape.low, shape.high, table, map, .may_go = may_go};
		STORE(*link, object);
	}
	if (object)
		object->is_noted = true;
}

void object_table_sweep(void)
{
	for (struct object *object = objects; object; object = object->next) {
		STORE(object->is_present, object->is_noted);
		object->is_noted = false;
	}
}

void object_table_index_frames(void)
{
	for (const struct module *module = modules; module; module = module->next) {
		struct bytes section = {(const uint8_t *)(module->bias + module->file.eh_frame),
					module->file.eh_frame_size};

		for (struct object *object = objects; section.size && object; object = object->next)
			if (object->low == module->low && !object->may_go && !object->table)
				STORE(object->table, (uintptr_t)eh_frame_index(section, object->low).data);
	}
}

/* One may lie in a gap between the segments of another. */
static const struct object *innermost_at(uintptr_t address)
{
	const struct object *found = NULL;

	for (const struct object *object = LOAD(objects); object; object = LOAD(object->next))
		if (LOAD(object->is_present) && address - object->low < object->high - object->low &&
		    (!found || object->low > found->low))
			found = object;
	return found;
}

/* The agent hears of a dlclose() before the library goes, and not afterwards. */
int object_table_find(void *address, struct dl_find_object *found)
{
	const struct object *object = innermost_at((uintptr_t)address);

	if (!object ||
	    (object->may_go && (!is_readable(object->low) || memcmp((void *)object->low, ELFMAG, SELFMAG) != 0)))
		return -1;
	found->dlfo_flags = 0;
	found->dlfo_map_start = (void *)object->low;
	found->dlfo_map_end = (void *)object->high;
	found->dlfo_link_map = (struct link_map *)object->map;
	found->dlfo_eh_frame = (void *)LOAD(object->table);
	return 0;
}
