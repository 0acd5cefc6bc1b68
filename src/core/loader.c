/* Keeps the list of modules in step with the loader's. */
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "core/error.h"
#include "core/module.h"
#include "core/operation.h"

#define FINGERPRINT_BYTES 1024 /* the ELF header, the program headers and the build id */

/* Tells a library from another that was later loaded in its place. Text is left out, since we change it. */
static uint64_t fingerprint_of(const struct module *module)
{
	uint64_t hash = hash_bytes(HASH_SEED, module->headers, module->header_count * sizeof(Elf64_Phdr));

	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_NOTE && module_segment(module, module->bias + header->p_vaddr, PF_R))
			hash = hash_bytes(hash, (void *)(module->bias + header->p_vaddr),
					  MIN(header->p_filesz, FINGERPRINT_BYTES));
	return hash;
}

struct refresh {
	const struct module_watcher *watcher;
	bool unloads; /* some module was unloaded since the last refresh */
	bool adding;  /* the second pass */
	bool unfinished;
	size_t index;
};

static const struct mapping *first_mapping(const struct module *module)
{
	return maps_find(operation_maps(), module->low);
}

static bool is_same(const struct module *known, const struct module *loaded, const struct refresh *refresh)
{
	const struct mapping *mapping;

	if (known->is_offline || known->bias != loaded->bias || known->low != loaded->low)
		return false;
	if (!refresh->unloads || refresh->adding || known->is_main)
		return true;
	mapping = first_mapping(known);
	return known->fingerprint == fingerprint_of(loaded) &&
	       (!mapping || !known->inode || mapping->inode == known->inode) && refresh->watcher->still_here(known);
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
	if (!mapping && operation_maps_error() != -ENOENT)
		return operation_maps_fail();
	if (loaded->is_main && !*loaded_as && getauxval(AT_EXECFN))
		loaded_as = (const char *)getauxval(AT_EXECFN);
	loaded->entry_point = loaded->is_main ? getauxval(AT_ENTRY) : 0;
	loaded->fingerprint = fingerprint_of(loaded);
	loaded->inode = mapping ? mapping->inode : 0;
	return module_add(loaded, loaded_as, mapping && *mapping->path == '/' ? mapping->path : loaded_as)
		       ? 0
		       : out_of_memory();
}

static int visit_loaded(struct dl_phdr_info *info, size_t size, void *context)
{
	struct module loaded = {.bias = info->dlpi_addr, .headers = (Elf64_Phdr *)info->dlpi_phdr};
	struct refresh *refresh = context;

	(void)size;
	loaded.header_count = info->dlpi_phnum;
	loaded.is_main = refresh->index++ == 0;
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
			module->is_dependency = !module_is_system(module) && only_we_need(module);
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
	static unsigned long long adds, subs;
	struct refresh refresh = {.watcher = watcher};
	uint64_t known = modules_serial;
	struct dl_phdr_info now;
	int error;

	dl_iterate_phdr(read_counters, &now);
	if (now.dlpi_adds == adds && now.dlpi_subs == subs)
		return 0;
	refresh.unloads = now.dlpi_subs != subs;
	for (struct module *module = modules; module; module = module->next)
		module->present = module->is_offline;
	dl_iterate_phdr(visit_loaded, &refresh);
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
	error = dl_iterate_phdr(visit_loaded, &refresh);
	find_dependencies(known);
	adds = error || refresh.unfinished ? 0 : now.dlpi_adds;
	return error;
}
