#include "core/module.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/operation.h"

#define FINGERPRINT_BYTES 1024 /* the ELF header, the program headers and the build id */

struct module *modules;

static uint64_t last_serial;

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

	while (module && (address < module->low || address >= module->high))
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

static void find_extent(struct module *module)
{
	module->low = UINTPTR_MAX;
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++) {
		if (header->p_type == PT_LOAD) {
			module->low = MIN(module->low, module->bias + header->p_vaddr);
			module->high = MAX(module->high, module->bias + header->p_vaddr + header->p_memsz);
		}
	}
}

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

static void module_free(struct module *module)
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
	struct stat one, other;

	return !starts_with(link, "/proc/") && !starts_with(link, "/dev/fd/") && stat(link, &one) == 0 &&
	       stat(path, &other) == 0 && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

/* Appends a copy of `shape`, which has its bias, extent and program headers. */
static struct module *module_add(struct module *shape, const char *loaded_as, const char *path)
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
	module->serial = ++last_serial;
	module->present = true;
	module->is_own = starts_with(soname, "libprobe.so") || strcmp(soname, "libprobe-preload.so") == 0;
	while (*end)
		end = &(*end)->next;
	return *end = module;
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
	find_extent(&loaded);
	loaded.is_vdso = loaded.low == getauxval(AT_SYSINFO_EHDR);
	for (struct module *known = modules; known; known = known->next) {
		if (is_same(known, &loaded, refresh)) {
			known->present = true;
			return 0;
		}
	}
	/* Offsets into a module are kept in 32 bits. */
	if (!refresh->adding || loaded.high <= loaded.low)
		return 0;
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

/* A dependency that the program comes to need too counts as a new module. They are loaded after those that need them.
 */
static void find_dependencies(uint64_t known)
{
	for (struct module *module = modules; module; module = module->next) {
		bool was = module->is_dependency;

		if (was || module->serial > known)
			module->is_dependency = !module_is_system(module) && only_we_need(module);
		if (was && !module->is_dependency)
			module->serial = ++last_serial;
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
	uint64_t known = last_serial;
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

/* Copies the segments to their own addresses if those are free, so that the file is planned as it would run. */
static int lay_out(struct module *shape, const struct elf_file *file)
{
	char *memory;

	find_extent(shape);
	if (shape->high <= shape->low || shape->high - shape->low > UINT32_MAX)
		return -ENOEXEC;
	shape->low = align_down(shape->low, 65536);
	memory = mmap((void *)shape->low, shape->high - shape->low, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return -ENOMEM;
	for (const Elf64_Phdr *header = shape->headers; header < shape->headers + shape->header_count; header++) {
		if (header->p_type != PT_LOAD)
			continue;
		if (header->p_filesz > header->p_memsz || header->p_vaddr + header->p_memsz < header->p_vaddr)
			return -ENOEXEC;
		memcpy(memory + (header->p_vaddr - shape->low), file->image.data + header->p_offset, header->p_filesz);
	}
	shape->bias = (uintptr_t)memory - shape->low;
	shape->low += shape->bias;
	shape->high += shape->bias;
	return 0;
}

int module_add_file(const char *path, struct module **module)
{
	struct module shape = {.is_offline = true};
	char *real = realpath(path, NULL);
	struct elf_file file;
	int error = elf_file_open(path, &file);

	if (!error) {
		shape.headers = (Elf64_Phdr *)elf_file_segments(&file, &shape.header_count);
		error = shape.headers ? lay_out(&shape, &file) : -ENODATA;
	}
	if (!error) {
		shape.inode = file.inode;
		*module = module_add(&shape, path, real ? real : path);
		error = *module ? 0 : -ENOMEM;
	}
	elf_file_close(&file);
	free(real);
	if (error == -ENOEXEC || error == -ENODATA)
		return fail(EINVAL, "%s: %s", path,
			    error == -ENODATA ? "the ELF file is truncated"
					      : "not an ELF program or library for " ARCH_NAME);
	return error ? fail(-error, "%s: %s", path, strerror(-error)) : 0;
}
