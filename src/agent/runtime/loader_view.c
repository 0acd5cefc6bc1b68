#include "agent/runtime/loader_view.h"

#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "agent/runtime/object_table.h"
#include "base/syscalls.h"
#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/namespaces.h"
#include "core/modules/symbols.h"
#include "core/unwind/own_objects.h"
#include "session/control.h"

#define HEADER_SEARCH_BYTES (1 << 30)
#define GLIBC_MINOR_CATCHING 31 /* from this release on, dlopen() runs constructors through _dl_catch_exception() */

extern const Elf64_Ehdr agent_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

struct runtime runtime;
const char loader_is_starting[] = "its loader has not finished starting it";

/* A static program gets a list like a loader's, which goes on with the libraries that its libc has loaded. */
static struct link_map static_maps[2];
static struct r_debug static_debug = {.r_map = static_maps};
static const struct r_debug *static_libc_debug; /* that libc's own, once it is known */

static uint64_t auxiliary[2 * AUXV_MAX];
static struct module loader, libc;
static const struct r_debug *debug;
static unsigned long long loads, unloads;
static bool has_sanitizer;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
unsigned long getauxval(unsigned long type)
{
	for (size_t i = 0; i < COUNT_OF(auxiliary) && auxiliary[i]; i += 2)
		if (auxiliary[i] == type)
			return auxiliary[i + 1];
	return 0;
}

/* libgcc's name for it. */
__typeof__(getauxval) getauxval_for_libgcc __asm__("__getauxval");
unsigned long getauxval_for_libgcc(unsigned long type)
{
	return getauxval(type);
}

static const Elf64_Phdr *headers_of(const Elf64_Ehdr *header)
{
	return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

static bool read_exports(struct module *module, uintptr_t start)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;

	if (!start || start % PAGE_MIN || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	*module = (struct module){
		.bias = start, .headers = (Elf64_Phdr *)headers_of(header), .header_count = header->e_phnum};
	module_find_extent(module);
	dynamic_read(module);
	return true;
}

void *libc_export(const char *name)
{
	return libc.headers ? (void *)symbol_export(&libc, name) : NULL;
}

static bool is_vdso(const struct link_map *map)
{
	return map->l_addr && map->l_addr == getauxval(AT_SYSINFO_EHDR);
}

static void link_static_libraries(void)
{
	const struct r_debug *own = static_libc_debug;
	struct link_map *map = own && own->r_map ? own->r_map->l_next : NULL;

	static_debug.r_state = own ? own->r_state : RT_CONSISTENT;
	static_maps[static_maps[1].l_addr != 0].l_next = map && is_vdso(map) ? map->l_next : map;
}

const struct link_map *program_link_map(void)
{
	if (runtime.is_static)
		link_static_libraries();
	return debug->r_map;
}

struct link_map *agent_link_map(void)
{
	struct link_map *map = debug->r_map;

	while (map && map->l_addr != (uintptr_t)&agent_header)
		map = map->l_next;
	return map;
}

static uint64_t dynamic_value(const struct link_map *map, int64_t tag)
{
	for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* Of those that ask for it with `-z initfirst`, the last that was loaded has its way. */
const char *first_started_library(void)
{
	const char *name = NULL;

	if (runtime.is_static || runtime.libc == LIBC_MUSL)
		return NULL;
	for (const struct link_map *map = debug->r_map->l_next; map; map = map->l_next)
		if (dynamic_value(map, DT_FLAGS_1) & DF_1_INITFIRST)
			name = file_name(map->l_name);
	return name;
}

/*
 * Sanitizers start from a preinit array, after us, and end the program if anything lies where they did not expect it.
 * The program names their library, or holds it and so exports the whole of an allocator.
 */
static bool starts_sanitizer(const struct link_map *program)
{
	uintptr_t strings = dynamic_value(program, DT_STRTAB);
	const char *name = (const char *)(strings < program->l_addr ? program->l_addr + strings : strings);

	if (!dynamic_value(program, DT_PREINIT_ARRAYSZ))
		return false;
	for (const char *end = name + dynamic_value(program, DT_STRSZ); name < end; name += strlen(name) + 1)
		if (strstr(name, "san.so") || starts_with(name, "libclang_rt.") || strstr(name, "pvalloc"))
			return true;
	return false;
}

static void describe_static(void)
{
	static char no_name[] = "", vdso_name[] = "linux-vdso.so.1";

	static_maps[0] = (struct link_map){getauxval(AT_ENTRY) - runtime.entry, no_name, NULL, &static_maps[1]};
	static_maps[1] = (struct link_map){getauxval(AT_SYSINFO_EHDR), vdso_name, .l_prev = static_maps};
	debug = &static_debug;
	static_libc_debug = runtime.debug ? (const struct r_debug *)(static_maps->l_addr + runtime.debug) : NULL;
	link_static_libraries();
}

static struct module program_shape(void)
{
	return (struct module){.bias = debug->r_map->l_addr,
			       .headers = (Elf64_Phdr *)getauxval(AT_PHDR),
			       .header_count = getauxval(AT_PHNUM)};
}

/* The first link map is the program's, and the word after its public part points back at it. */
static bool is_static_debug(const struct r_debug *record, const struct module *program)
{
	const struct link_map *map = record->r_map;
	const struct link_map *const *real = (const struct link_map *const *)(map + 1);

	return (record->r_version == 1 || record->r_version == 2) && module_holds(program, record->r_brk) &&
	       module_holds(program, (uintptr_t)map) && (uintptr_t)map % sizeof(uintptr_t) == 0 &&
	       is_readable((uintptr_t)map) && is_readable((uintptr_t)real) && *real == map && !map->l_prev &&
	       map->l_addr == program->bias;
}

/* libc is linked last, so its variables lie near the end. It fills this one in by its first dlopen() at the latest. */
static const struct r_debug *search_static_debug(void)
{
	struct module program = program_shape();

	module_find_extent(&program);
	for (const Elf64_Phdr *segment = program.headers + program.header_count; segment-- > program.headers;) {
		uintptr_t start = program.bias + segment->p_vaddr;
		size_t readable = 0;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (uintptr_t at = align_down(start + segment->p_memsz, sizeof at); (at -= sizeof at) >= start;) {
			if (!readable || (at + sizeof at) % PAGE_MIN == 0) {
				if (!is_readable(at)) {
					readable = 0;
					at = align_down(at, PAGE_MIN);
					continue;
				}
			}
			readable += sizeof at;
			if (readable >= sizeof(struct r_debug) && is_static_debug((const struct r_debug *)at, &program))
				return (const struct r_debug *)at;
		}
	}
	return NULL;
}

struct bytes loader_variables(void)
{
	uint32_t number = symbol_find(&loader, "_rtld_global", 0);
	const Elf64_Sym *symbol = number ? symbol_get(&loader, number).elf : &(Elf64_Sym){0};

	return (struct bytes){(const uint8_t *)(loader.bias + symbol->st_value), symbol->st_size};
}

/* Each has a record among the loader's variables, which names the same loader and breakpoint as the first. */
static const struct r_debug *unlinked_namespace(const struct r_debug *last)
{
	struct bytes all = loader_variables();
	size_t at = last == debug ? 0 : (const uint8_t *)(last + 1) - all.data;

	for (; at + sizeof *last <= all.size; at += _Alignof(struct r_debug)) {
		const struct r_debug *record = (const struct r_debug *)(all.data + at);

		if (record->r_version == 1 && record->r_brk == debug->r_brk && record->r_ldbase == debug->r_ldbase)
			return record;
	}
	return NULL;
}

/*
 * A loader that was run as the command has no AT_BASE. The kernel's AT_PHDR is then the loader's, but on the stack
 * glibc changes it to that of the program, whose dynamic section leads back to the loader.
 */
static uintptr_t loader_start(void)
{
	struct module named = {.headers = (Elf64_Phdr *)getauxval(AT_PHDR), .header_count = getauxval(AT_PHNUM)};
	const Elf64_Phdr *table = module_header(&named, PT_PHDR), *dynamic = module_header(&named, PT_DYNAMIC);
	const struct r_debug *record = NULL;

	if (getauxval(AT_BASE))
		return getauxval(AT_BASE);
	if (table && dynamic) {
		struct link_map map = {.l_ld = (Elf64_Dyn *)(getauxval(AT_PHDR) - table->p_vaddr + dynamic->p_vaddr)};

		record = (const struct r_debug *)dynamic_value(&map, DT_DEBUG);
	}
	return record ? record->r_ldbase : getauxval(AT_PHDR) - sizeof(Elf64_Ehdr);
}

static const char *find_loader(void)
{
	const struct r_debug *const *musl_debug;

	if (!read_exports(&loader, loader_start()))
		return "its loader cannot be found";
	for (size_t i = 0; i < COUNT_OF(auxiliary); i += 2)
		if (auxiliary[i] == AT_BASE)
			auxiliary[i + 1] = loader.bias;
	debug = (const struct r_debug *)symbol_export(&loader, "_r_debug");
	musl_debug = debug ? NULL : (const struct r_debug *const *)symbol_export(&loader, "_dl_debug_addr");
	if (musl_debug) {
		debug = *musl_debug;
		libc = loader;
	}
	if (!debug && !musl_debug)
		return "its loader is neither glibc's nor musl's";
	if (!debug || (uintptr_t)debug < loader.low || !debug->r_map)
		return loader_is_starting;
	for (const struct link_map *map = debug->r_map; map && !libc.headers; map = map->l_next)
		if (strcmp(file_name(map->l_name), LIBC_SO) == 0)
			read_exports(&libc, map->l_addr);
	libc_find_object = libc_export("_dl_find_object");
	runtime = (struct runtime){.libc = musl_debug	  ? LIBC_MUSL
					   : libc.headers ? LIBC_GLIBC
							  : LIBC_NONE,
				   .is_usual = libc_find_object};
	if (!runtime.is_usual)
		next_namespace = unlinked_namespace;
	has_sanitizer = starts_sanitizer(debug->r_map);
	return NULL;
}

const char *loader_view_start(const uint64_t *auxv, const struct runtime *described)
{
	static bool is_started;
	const char *why = NULL;

	if (is_started)
		return NULL;
	for (size_t i = 0; i < COUNT_OF(auxiliary) && auxv[i]; i += 2)
		memcpy(&auxiliary[i], &auxv[i], 2 * sizeof *auxv);
	if (described && described->is_static) {
		runtime = *described;
		describe_static();
	} else if ((why = find_loader())) {
		return why;
	}
	own_objects_start(debug->r_map);
	if (!agent_link_map())
		own_objects[OWN_AGENT] =
			(struct own_object){(uintptr_t)&agent_header, headers_of(&agent_header), agent_header.e_phnum};
	is_started = true;
	return NULL;
}

enum loader_hook loader_hook(void)
{
	const char *(*version)(void) = runtime.is_usual ? NULL : libc_export("gnu_get_libc_version");

	if (runtime.is_static)
		return runtime.debug ? LOADER_HOOK_CATCH : static_libc_debug ? LOADER_HOOK_DEBUGGER : LOADER_HOOK_NONE;
	if (runtime.is_usual || (version && strtol(version() + strlen("2."), NULL, 10) >= GLIBC_MINOR_CATCHING))
		return LOADER_HOOK_CATCH;
	return runtime.libc == LIBC_NONE ? LOADER_HOOK_NONE : LOADER_HOOK_DEBUGGER;
}

const char *loader_breakpoint(void)
{
	static char address[sizeof "0x" + 2 * sizeof(uintptr_t)];

	if (!runtime.is_static)
		return "_dl_debug_state";
	snprintf(address, sizeof address, "0x%lx", static_libc_debug->r_brk - static_maps->l_addr);
	return address;
}

/* Its locks are the only recursive ones among its data. */
bool loader_is_busy(void)
{
	struct bytes all = loader_variables();

	program_link_map();
	for (size_t at = 0; at + sizeof(pthread_mutex_t) <= all.size; at += _Alignof(pthread_mutex_t)) {
		const volatile struct __pthread_mutex_s *lock = &((const pthread_mutex_t *)(all.data + at))->__data;

		if (lock->__kind == PTHREAD_MUTEX_RECURSIVE && (lock->__lock == 1 || lock->__lock == 2) &&
		    lock->__owner > 0 && lock->__count && lock->__nusers == 1)
			return true;
	}
	return debug->r_state != RT_CONSISTENT;
}

static bool is_elf_header(uintptr_t address)
{
	return is_readable(address) && memcmp((const void *)address, ELFMAG, SELFMAG) == 0;
}

/* Nearly always it lies at the bias. A program that is not position-independent has it below its dynamic section. */
static const Elf64_Ehdr *find_header(const struct link_map *map)
{
	struct dl_find_object found;

	if (runtime.is_usual && libc_find_object(map->l_ld, &found))
		return NULL;
	if (runtime.is_usual && memcmp(found.dlfo_map_start, ELFMAG, SELFMAG) == 0)
		return found.dlfo_map_start;
	if (is_elf_header(map->l_addr))
		return (const Elf64_Ehdr *)map->l_addr;
	for (uintptr_t at = align_down((uintptr_t)map->l_ld, PAGE_MIN);
	     !runtime.is_usual && at > map->l_addr && (uintptr_t)map->l_ld - at < HEADER_SEARCH_BYTES; at -= PAGE_MIN)
		if (is_elf_header(at))
			return (const Elf64_Ehdr *)at;
	return NULL;
}

/* The program's own segments need not lie together, so its headers are taken from the kernel where that is possible. */
static bool find_headers(const struct link_map *map, struct dl_phdr_info *info)
{
	struct module program = program_shape();
	const Elf64_Phdr *dynamic = module_header(&program, PT_DYNAMIC);
	bool is_program = map == static_maps || (dynamic && map->l_addr + dynamic->p_vaddr == (uintptr_t)map->l_ld);
	const Elf64_Ehdr *header = is_program ? NULL : find_header(map);

	info->dlpi_phdr = header ? headers_of(header) : program.headers;
	info->dlpi_phnum = header ? header->e_phnum : program.header_count;
	return header || is_program;
}

/* musl unloads nothing, and its loader is no outermost frame, so all its modules pass for the program. */
static void fill_object_table(void)
{
	const struct link_map *program = program_link_map();

	for (const struct r_debug *space = debug; space; space = next_namespace(space)) {
		for (const struct link_map *map = space->r_map; map; map = map->l_next) {
			struct dl_phdr_info info = {.dlpi_addr = map->l_addr};
			bool stays = runtime.libc == LIBC_MUSL || is_vdso(map);

			if (find_headers(map, &info))
				object_table_note(&info, stays ? program : map, !stays && !object_is_resident(map));
		}
	}
	object_table_sweep();
}

/*
 * The loader's own count of unloads is out of reach. A list that has only grown has had none, unless nothing was new at
 * the last look: that is how a dlclose() shows, before it unmaps.
 */
void loader_view_refresh(bool has_started)
{
	static uint64_t known_hash;
	static size_t known_count;
	static bool grew;
	uint64_t hash = HASH_SEED;
	bool starts_alike = false;
	size_t count = 0;

	if (runtime_hides_libraries(&runtime) && !static_libc_debug && has_started)
		static_libc_debug = search_static_debug();
	if (!runtime.is_usual)
		fill_object_table();
	for (const struct r_debug *space = debug; space; space = next_namespace(space)) {
		for (const struct link_map *map = space->r_map; map; map = map->l_next) {
			hash = hash_bytes(hash, &map->l_ld, sizeof(uintptr_t));
			starts_alike |= ++count == known_count && hash == known_hash;
		}
	}
	loads++;
	unloads += known_count && !(grew && starts_alike && count > known_count);
	grew = count > known_count;
	known_count = count;
	known_hash = hash;
}

/* Leaves out the agent, and modules that are not relocated yet. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
	int result = 0;

	for (const struct link_map *map = debug->r_map; map && !result; map = map->l_next) {
		struct dl_phdr_info info = {
			.dlpi_addr = map->l_addr, .dlpi_name = map->l_name, .dlpi_adds = loads, .dlpi_subs = unloads};

		if (map->l_addr != (uintptr_t)&agent_header && find_headers(map, &info))
			result = visit(&info, sizeof info, context);
	}
	return result;
}

void *spare_addresses(size_t size)
{
	static uint64_t used;

	return has_sanitizer ? NULL : far_address(&used, 1, size);
}
