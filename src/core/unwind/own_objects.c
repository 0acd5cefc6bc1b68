#include "core/unwind/own_objects.h"

#include <sys/auxv.h>

#include "base/syscalls.h"
#include "base/util.h"
#include "core/unwind/detour_table.h"

#define OWN_NAME "[probe]"
#define CALLER_NEAR 16384 /* how far up the stack an unwinder has its context */

int (*libc_find_object)(void *address, struct dl_find_object *found);
int (*libc_iterate_objects)(object_visitor *visit, void *context);
struct own_object own_objects[OWN_OBJECTS];

/* Callers expect a link map, and the program's does for code that has none. */
static struct link_map *program_map;

/* The loader puts itself among the libraries that the program starts with, and dlopen() adds only after those. */
static const struct link_map *last_resident;

void own_objects_start(struct link_map *program)
{
	uintptr_t loader = getauxval(AT_BASE);

	last_resident = program_map = program;
	for (const struct link_map *map = program; map && loader && last_resident == program; map = map->l_next)
		if (map->l_addr == loader)
			last_resident = map;
}

bool object_is_resident(const struct link_map *map)
{
	for (const struct link_map *resident = last_resident; resident; resident = resident->l_prev)
		if (resident == map)
			return true;
	return false;
}

bool object_is_loader(const struct link_map *map)
{
	return map == last_resident && map != program_map;
}

static int describe(struct dl_find_object *found, uintptr_t start, uintptr_t end, const void *tables)
{
	found->dlfo_flags = 0;
	found->dlfo_map_start = (void *)start;
	found->dlfo_map_end = (void *)end;
	found->dlfo_link_map = program_map;
	found->dlfo_eh_frame = (void *)tables;
	return 0;
}

static int find_in(const struct own_object *own, uintptr_t address, struct dl_find_object *found)
{
	uintptr_t low = UINTPTR_MAX, high = 0, tables = 0;

	for (size_t i = 0, count = LOAD(own->header_count); i < count; i++) {
		const Elf64_Phdr *header = &own->headers[i];

		if (header->p_type == PT_GNU_EH_FRAME)
			tables = own->bias + header->p_vaddr;
		if (header->p_type != PT_LOAD)
			continue;
		low = MIN(low, own->bias + header->p_vaddr);
		high = MAX(high, own->bias + header->p_vaddr + header->p_memsz);
	}
	return tables && address >= low && address < high ? describe(found, low, high, (const void *)tables) : -1;
}

static struct made_code *code_at(uintptr_t pc, bool may_be_detour)
{
	struct made_code *code = stub_instruction_at(pc);

	return code || !may_be_detour ? code : made_code_find(pc);
}

int find_object_beside(object_finder *find_module, void *address, struct dl_find_object *found)
{
	bool in_module = find_module(address, found) == 0;
	struct made_code *code = code_at((uintptr_t)address, !in_module || LOAD(hops_in_modules));
	const void *table = code ? detour_table(code) : NULL;

	if (in_module && table)
		found->dlfo_eh_frame = (void *)table;
	if (in_module)
		return 0;
	if (table)
		return describe(found, code->start, code->start + code->size, table);
	for (const struct own_object *own = own_objects; own < own_objects + OWN_OBJECTS; own++)
		if (find_in(own, (uintptr_t)address, found) == 0)
			return 0;
	return -1;
}

int find_any_object(void *address, struct dl_find_object *found)
{
	return find_object_beside(libc_find_object, address, found);
}

/*
 * Detours are too many to list, and a program that lists its libraries must not see them. An unwinder has the pc that
 * it is after in its context, on the stack: as the first word in libgcc and libunwind, and the third in LLVM.
 */
__attribute__((no_sanitize("address", "thread"))) static struct made_code *code_sought(const uintptr_t *context)
{
	struct made_code *code;

	if ((uintptr_t)context - (uintptr_t)__builtin_frame_address(0) >= CALLER_NEAR ||
	    (uintptr_t)context % sizeof *context)
		return NULL;
	code = code_at(context[0], true);
	if (code || (uintptr_t)context % PAGE_MIN + 3 * sizeof *context <= PAGE_MIN ||
	    is_readable((uintptr_t)&context[2]))
		return code ? code : code_at(context[2], true);
	return NULL;
}

static int visit_code(struct made_code *code, object_visitor *visit, void *context)
{
	uintptr_t table = (uintptr_t)detour_table(code);
	size_t size = detour_table_size(code);
	const Elf64_Phdr headers[] = {
		{PT_LOAD, PF_R | PF_X, .p_vaddr = code->start, .p_filesz = code->size, .p_memsz = code->size},
		{PT_LOAD, PF_R, .p_vaddr = table, .p_filesz = size, .p_memsz = size},
		{PT_GNU_EH_FRAME, PF_R, .p_vaddr = table, .p_filesz = size, .p_memsz = size},
	};
	struct dl_phdr_info info = {.dlpi_name = OWN_NAME, .dlpi_phdr = headers, .dlpi_phnum = COUNT_OF(headers)};

	return table ? visit(&info, DETOUR_INFO_SIZE, context) : 0;
}

int iterate_all_objects(object_visitor *visit, void *context)
{
	struct made_code *code = code_sought(context);
	int result = code && code->in_module ? visit_code(code, visit, context) : 0;

	if (!result)
		result = libc_iterate_objects(visit, context);
	if (!result && code && !code->in_module)
		result = visit_code(code, visit, context);
	for (const struct own_object *own = own_objects; !result && own < own_objects + OWN_OBJECTS; own++) {
		struct dl_phdr_info info = {.dlpi_phnum = LOAD(own->header_count), .dlpi_name = OWN_NAME};

		info.dlpi_addr = own->bias;
		info.dlpi_phdr = own->headers;
		if (info.dlpi_phnum)
			result = visit(&info, sizeof info, context);
	}
	return result;
}
