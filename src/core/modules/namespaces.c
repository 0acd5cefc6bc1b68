#include "core/modules/namespaces.h"

#include <dlfcn.h>

#include "base/util.h"
#include "core/modules/symbols.h"
#include "core/process/operation.h"

struct iteration {
	const struct r_debug *first;
	int (*visit)(struct dl_phdr_info *, size_t, void *);
	void *context;
	int result;
};

static const struct r_debug *linked_namespace(const struct r_debug *debug)
{
	return debug->r_version >= 2 ? (const struct r_debug *)((const struct r_debug_extended *)debug)->r_next : NULL;
}

const struct r_debug *(*next_namespace)(const struct r_debug *debug) = linked_namespace;

/* One that is not relocated yet cannot be found. */
static int visit_map(const struct iteration *iteration, const struct link_map *map)
{
	struct dl_phdr_info info = {.dlpi_addr = map->l_addr, .dlpi_name = map->l_name};
	struct dl_find_object found;
	const Elf64_Ehdr *header;

	if (!map->l_ld || _dl_find_object(map->l_ld, &found) != 0 || memcmp(found.dlfo_map_start, ELFMAG, SELFMAG) != 0)
		return 0;
	header = found.dlfo_map_start;
	info.dlpi_phdr = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
	info.dlpi_phnum = header->e_phnum;
	return iteration->visit(&info, sizeof info, iteration->context);
}

/* The lock that dl_iterate_phdr() holds meanwhile guards every namespace's list. */
static int visit_all(struct dl_phdr_info *first, size_t size, void *context)
{
	struct iteration *iteration = context;

	(void)first;
	(void)size;
	for (const struct r_debug *debug = iteration->first; debug; debug = next_namespace(debug))
		for (const struct link_map *map = debug->r_map; map && !iteration->result; map = map->l_next)
			iteration->result = visit_map(iteration, map);
	return 1;
}

/* A static program has only one. A loader is just another library there, which may have been unmapped. */
static const struct r_debug *second_namespace(void)
{
	struct module *loader = modules && !module_is_static(modules) ? modules : NULL;
	const struct r_debug *debug;

	while (loader && (loader->is_offline || strcmp(loader->name, LD_SO) != 0))
		loader = loader->next;
	debug = loader ? (const struct r_debug *)symbol_export(loader, "_r_debug") : NULL;
	return debug ? next_namespace(debug) : NULL;
}

int iterate_other_namespaces(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
	struct iteration iteration = {second_namespace(), visit, context};

	if (iteration.first)
		iterate_loaded_objects(visit_all, &iteration);
	return iteration.result;
}

static bool lists(const struct link_map *map, const struct module *module)
{
	while (map && !module_holds(module, (uintptr_t)map->l_ld))
		map = map->l_next;
	return map;
}

uintptr_t namespace_export(const struct module *member, const char *name)
{
	const struct r_debug *debug = second_namespace();
	uintptr_t address = 0;

	while (debug && !lists(debug->r_map, member))
		debug = next_namespace(debug);
	for (struct module *module = modules; debug && module && !address; module = module->next)
		address = lists(debug->r_map, module) ? symbol_export(module, name) : 0;
	return address;
}
