#include "core/modules/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "base/libc_interface.h"
#include "core/modules/dynamic.h"
#include "core/modules/module_list.h"
#include "core/modules/namespaces.h"
#include "core/process/error.h"
#include "core/process/operation.h"
#include "core/process/snapshot.h"
#include "core/unwind/own_objects.h"

#define NOT_COUNTED UINT64_MAX /* musl counts its loads from 0 */

struct refresh {
	const struct module_watcher *watcher;
	bool unloads; /* some module was unloaded since the last refresh */
	bool adding;  /* the second pass */
	bool unfinished;
	bool is_apart; /* the first namespace has been gone through */
	size_t index;
};

static const struct mapping *first_mapping(const struct module *module)
{
	return maps_find(snapshot_maps(), module->low);
}

static bool is_same(const struct module *known, const struct module *loaded, const struct refresh *refresh)
{
	const struct mapping *mapping;

	if (known->is_offline || known->bias != loaded->bias || known->low != loaded->low)
		return false;
	if (!refresh->unloads || refresh->adding || known->is_main)
		return true;
	mapping = first_mapping(known);
	return known->fingerprint == module_fingerprint(loaded) &&
	       (!mapping || !known->inode || mapping->inode == known->inode) && refresh->watcher->still_here(known);
}

/* As after chroot(), or in a sandbox. */
static bool is_without_proc(void)
{
	return snapshot_maps_error() == -ENOENT || snapshot_maps_error() == -EPERM;
}

static int add_loaded(struct module *loaded, const char *loaded_as, struct refresh *refresh)
{
	const struct mapping *mapping = first_mapping(loaded);
	struct dl_find_object found;

	/* The loader lists a module as soon as it is mapped, but lets it be found only once it is relocated. */
	if (!loaded->is_main && !loaded->is_vdso && _dl_find_object((void *)loaded->low, &found) != 0) {
		refresh->unfinished = true;
		return 0;
	}
	if (!mapping && !is_without_proc())
		return snapshot_maps_fail();
	if (loaded->is_main && !*loaded_as && getauxval(AT_EXECFN))
		loaded_as = (const char *)getauxval(AT_EXECFN);
	loaded->entry_point = loaded->is_main ? getauxval(AT_ENTRY) : 0;
	loaded->fingerprint = module_fingerprint(loaded);
	loaded->inode = mapping ? mapping->inode : 0;
	return module_add(loaded, loaded_as, mapping && *mapping->path == '/' ? mapping->path : loaded_as)
		       ? 0
		       : out_of_memory();
}

static int visit_loaded(struct dl_phdr_info *info, size_t size, void *context)
{
	struct module loaded = {.bias = info->dlpi_addr, .headers = (Elf64_Phdr *)info->dlpi_phdr};
	struct refresh *refresh = context;

	if (size == DETOUR_INFO_SIZE)
		return 0;
	loaded.header_count = info->dlpi_phnum;
	loaded.is_main = refresh->index++ == 0;
	loaded.is_apart = refresh->is_apart;
	module_find_extent(&loaded);
	loaded.is_vdso = loaded.low == getauxval(AT_SYSINFO_EHDR);
	for (struct module *known = modules; known; known = known->next) {
		if (is_same(known, &loaded, refresh)) {
			known->present = true;
			return 0;
		}
	}
	if (!refresh->adding || loaded.high <= loaded.low)
		return 0;
	/* Offsets into a module are kept in 32 bits. */
	loaded.high = MIN(loaded.high, loaded.low + UINT32_MAX);
	return add_loaded(&loaded, info->dlpi_name, refresh);
}

static int visit_all(struct refresh *refresh)
{
	int error = iterate_loaded_objects(visit_loaded, refresh);

	refresh->is_apart = true;
	return error ? error : iterate_other_namespaces(visit_loaded, refresh);
}

static bool only_we_need(const struct module *module)
{
	bool needed = false;

	for (const struct module *other = modules; other; other = other->next) {
		if (!dynamic_needs(other, module->name))
			continue;
		if (!other->is_own && !other->is_dependency)
			return false;
		needed = true;
	}
	return needed;
}

/* One that the program comes to need too counts as a new module. They are loaded after those that need them. */
static void find_dependencies(uint64_t known)
{
	for (struct module *module = modules; module; module = module->next) {
		bool was = module->is_dependency;

		if (was || module->serial > known)
			module->is_dependency = !module_is_system(module) && !module->is_apart && only_we_need(module);
		if (was && !module->is_dependency)
			module->serial = ++modules_serial;
	}
}

static int read_counters(struct dl_phdr_info *info, size_t size, void *counters)
{
	(void)size;
	*(struct dl_phdr_info *)counters = *info;
	return 1;
}

int modules_refresh(const struct module_watcher *watcher)
{
	static unsigned long long adds = NOT_COUNTED, subs;
	struct refresh refresh = {.watcher = watcher};
	uint64_t known = modules_serial;
	struct dl_phdr_info now;
	int error;

	iterate_loaded_objects(read_counters, &now);
	if (now.dlpi_adds == adds && now.dlpi_subs == subs)
		return 0;
	refresh.unloads = now.dlpi_subs != subs;
	for (struct module *module = modules; module; module = module->next)
		module->present = module->is_offline;
	visit_all(&refresh);
	for (struct module **link = &modules, *module; (module = *link);) {
		if (module->present) {
			link = &module->next;
			continue;
		}
		*link = module->next;
		watcher->gone(module);
		module_free(module);
	}
	subs = now.dlpi_subs;
	refresh = (struct refresh){.adding = true};
	error = visit_all(&refresh);
	find_dependencies(known);
	adds = error || refresh.unfinished ? NOT_COUNTED : now.dlpi_adds;
	return error;
}
