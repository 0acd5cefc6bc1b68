#include "core/musl/find_object.h"

#include "base/libc_interface.h"
#include "base/sparse_memory.h"
#include "base/util.h"
#include "core/process/error.h"
#include "core/process/operation.h"

static struct object {
	struct object *next;
	struct dl_find_object found;
} * first;

/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
int _dl_find_object(void *address, struct dl_find_object *found)
{
	for (const struct object *object = LOAD(first); object; object = LOAD(object->next)) {
		if (address >= object->found.dlfo_map_start && address < object->found.dlfo_map_end) {
			*found = object->found;
			return 0;
		}
	}
	return -1;
}

static struct dl_find_object describe(const struct dl_phdr_info *info, struct link_map *map)
{
	uintptr_t low = UINTPTR_MAX, high = 0, tables = 0;

	for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
		uintptr_t start = info->dlpi_addr + header->p_vaddr;

		if (header->p_type == PT_GNU_EH_FRAME)
			tables = start;
		if (header->p_type == PT_LOAD) {
			low = MIN(low, start);
			high = MAX(high, start + header->p_memsz);
		}
	}
	return (struct dl_find_object){.dlfo_map_start = (void *)low,
				       .dlfo_map_end = (void *)high,
				       .dlfo_link_map = map,
				       .dlfo_eh_frame = (void *)tables};
}

/* The loader goes through its modules in the order of their link maps, and waits for a dlopen() that is under way. */
struct cursor {
	struct object **link;
	struct link_map *map;
};

static int visit(struct dl_phdr_info *info, size_t size, void *context)
{
	struct cursor *cursor = context;

	(void)size;
	cursor->map = cursor->map ? cursor->map->l_next : loader_debug->r_map;
	if (!*cursor->link) {
		struct object *object = allocate_for_good(sizeof *object);

		if (!object)
			return out_of_memory();
		object->found = describe(info, cursor->map);
		STORE(*cursor->link, object);
	}
	cursor->link = &(*cursor->link)->next;
	return 0;
}

int objects_refresh(void)
{
	return iterate_loaded_objects(visit, &(struct cursor){&first});
}
