#include "agent/reads/thread_data.h"

#include <link.h>
#include <stdlib.h>

#include "agent/reads/safe_read.h"
#include "agent/runtime/loader_view.h"
#include "arch/system_calls.h"
#include "base/syscalls.h"
#include "core/modules/symbols.h"

#define SLOTS_MAX 65536
#define LINK_MAP_BYTES 2048 /* more than any glibc's has */

/* The loader numbers the modules that have such data. Their slots lie in a list of arrays. */
struct slot {
	uint64_t generation;
	const struct link_map *map;
};

struct slots {
	uint64_t count;
	const struct slots *next;
	struct slot slots[];
};

/* A thread has one of these for each number. That of number 0 has the generation which the thread has caught up with.
 */
struct block {
	uint64_t start, unused;
};

/* How libc describes a field of its own to debuggers. */
struct described_field {
	uint32_t bits, count, offset;
};

/* These fields of glibc's link map have kept their order since 2.3. The first three repeat the module's PT_TLS. */
struct map_fields {
	uint64_t image, image_size, size, alignment, first_byte;
	uint64_t place, number;
};

/* musl numbers the modules that have such data in the order of its list, from 1, and unloads none. */
struct numbered {
	struct numbered *next;
	uintptr_t dynamic_section;
};

static struct numbered *musl_modules;
static const struct link_map *static_program; /* the head of a static glibc's own list of modules */
static uintptr_t first_slots;		      /* where the list's head is kept, or 0 */
static uint32_t place_in_map;		      /* of a link map's offset from the thread pointer */

static void read_description(void)
{
	const struct described_field *list, *place;
	const uintptr_t *loader;

	loader = (const void *)symbol_export(module_libc(), "__nptl_rtld_global");
	list = (const void *)symbol_export(module_libc(), "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list");
	place = (const void *)symbol_export(module_libc(), "_thread_db_link_map_l_tls_offset");
	if (!loader || !list || !place)
		return;
	place_in_map = place->offset;
	STORE(first_slots, *loader + list->offset);
}

static const Elf64_Phdr *thread_data_of(const struct module *module)
{
	const Elf64_Phdr *segment = module ? module_header(module, PT_TLS) : NULL;

	return segment && segment->p_memsz ? segment : NULL;
}

static const struct map_fields *fields_of(const struct link_map *map, const Elf64_Phdr *segment)
{
	for (const uint64_t *word = (const uint64_t *)map; (uintptr_t)word - (uintptr_t)map < LINK_MAP_BYTES; word++) {
		const struct map_fields *fields = (const struct map_fields *)word;

		if (!is_readable((uintptr_t)&fields->number))
			break;
		if (fields->image == map->l_addr + segment->p_vaddr && fields->image_size == segment->p_filesz &&
		    fields->size == segment->p_memsz)
			return fields;
	}
	return NULL;
}

static bool has_in_slot(const struct slots *array, uint64_t number, const struct link_map *map)
{
	return (uintptr_t)array % sizeof number == 0 && is_readable((uintptr_t)array) && number < array->count &&
	       array->count < SLOTS_MAX && is_readable((uintptr_t)&array->slots[number].map) &&
	       array->slots[number].map == map;
}

/* An older glibc describes nothing without its symbols. Both places are told by what they hold for libc itself. */
static void search_loader(void)
{
	const struct module *libc = module_libc();
	const Elf64_Phdr *segment = thread_data_of(libc);
	const struct link_map *map = program_link_map();
	const struct map_fields *fields;
	struct bytes all = loader_variables();

	while (segment && map && map->l_addr != libc->bias)
		map = map->l_next;
	fields = segment && map ? fields_of(map, segment) : NULL;
	for (size_t at = 0; fields && !first_slots && at + sizeof at <= all.size; at += sizeof at) {
		if (has_in_slot(*(const struct slots *const *)(all.data + at), fields->number, map)) {
			place_in_map = (uintptr_t)&fields->place - (uintptr_t)map;
			STORE(first_slots, (uintptr_t)all.data + at);
		}
	}
}

/* Any library that has such data shows where a link map has its place. */
static void search_static_libraries(void)
{
	for (const struct link_map *map = program_link_map()->l_next; map && !static_program; map = map->l_next) {
		const Elf64_Phdr *segment = thread_data_of(module_at((uintptr_t)map->l_ld));
		const struct map_fields *fields = segment ? fields_of(map, segment) : NULL;
		const struct link_map *first = map;

		if (!fields)
			continue;
		while (first->l_prev)
			first = first->l_prev;
		place_in_map = (uintptr_t)&fields->place - (uintptr_t)map;
		STORE(static_program, first);
	}
}

static void number_musl_modules(void)
{
	struct numbered **link = &musl_modules;

	for (const struct link_map *map = program_link_map(); map; map = map->l_next) {
		struct numbered *added;

		if (!thread_data_of(module_at((uintptr_t)map->l_ld)))
			continue;
		if (!*link && (added = malloc(sizeof *added))) {
			*added = (struct numbered){NULL, (uintptr_t)map->l_ld};
			STORE(*link, added);
		}
		if (!*link)
			return;
		link = &(*link)->next;
	}
}

void thread_data_prepare(void)
{
	if (runtime.libc == LIBC_MUSL)
		number_musl_modules();
	else if (runtime.is_static)
		search_static_libraries();
	else if (!first_slots && runtime.is_usual)
		read_description();
	else if (!first_slots)
		search_loader();
}

/* Another thread may be loading or unloading a library, so every read can fail. */
static OUT_OF_LINE uint64_t word_at(const void *address)
{
	uint64_t word;

	return safe_load((uintptr_t)address, sizeof word, &word) ? word : 0;
}

static const struct slot *find_slot(uintptr_t dynamic_section, size_t *number)
{
	const struct slots *array = (const struct slots *)word_at((const void *)LOAD(first_slots));
	size_t count;

	for (*number = 0; array && (count = word_at(&array->count)); array = (const void *)word_at(&array->next)) {
		for (const struct slot *slot = array->slots; count--; slot++, ++*number) {
			const struct link_map *map = (const struct link_map *)word_at(&slot->map);

			if (*number == SLOTS_MAX)
				return NULL;
			/* No module has the number 0, but its slot can repeat the next. */
			if (*number && map && word_at(&map->l_ld) == dynamic_section)
				return slot;
		}
	}
	return NULL;
}

/* A thread has a word for each number, and their count in the first. */
static bool find_in_musl(uintptr_t dynamic_section, uint64_t *start)
{
	const uint64_t *blocks = (const uint64_t *)word_at((const char *)arch_thread_pointer() + ARCH_MUSL_BLOCKS);
	const struct numbered *module = LOAD(musl_modules);
	size_t number = 1;

	for (; module && module->dynamic_section != dynamic_section; module = LOAD(module->next))
		number++;
	if (!module || number > word_at(blocks) || !(*start = word_at(&blocks[number])))
		return false;
	*start -= ARCH_MUSL_BLOCK_BIAS;
	return true;
}

/* Whether the module's data lies at the same distance from every thread's pointer. */
static bool find_at_fixed_place(uintptr_t map, uint64_t *start)
{
	int64_t place = (int64_t)word_at((const char *)map + place_in_map);

	*start = arch_thread_pointer() + ARCH_STATIC_TLS(place);
	return place > 0;
}

/* A static glibc has no __tls_get_addr() that works, so its libraries can use only data that has a fixed place. */
static bool find_in_static_glibc(uintptr_t dynamic_section, uint64_t *start)
{
	const struct link_map *map = LOAD(static_program);

	for (size_t count = 0; map && count < SLOTS_MAX; count++, map = (const void *)word_at(&map->l_next))
		if (word_at(&map->l_ld) == dynamic_section)
			return find_at_fixed_place((uintptr_t)map, start);
	return false;
}

bool thread_data_find(uintptr_t dynamic_section, uint64_t *start)
{
	const struct block *blocks;
	const struct slot *slot;
	size_t number;

	if (runtime.libc == LIBC_MUSL)
		return find_in_musl(dynamic_section, start);
	if (runtime.is_static)
		return find_in_static_glibc(dynamic_section, start);
	slot = find_slot(dynamic_section, &number);
	if (!slot)
		return false;
	if (find_at_fixed_place(word_at(&slot->map), start))
		return true;
	/* Until the thread has caught up, its block of this number may be that of a library that is gone. */
	blocks = (const struct block *)word_at((const char *)arch_thread_pointer() + ARCH_TLS_BLOCKS);
	if (!blocks || word_at(&blocks->start) < word_at(&slot->generation))
		return false;
	*start = word_at(&blocks[number].start);
	return *start && *start != UINT64_MAX;
}
