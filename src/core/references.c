#include "core/references.h"

#include <errno.h>

#include "base/util.h"
#include "core/symbols.h"

#define WATCHED_BYTES 9 /* a landing pad and a jump */
#define TABLE_MIN 16	/* entries, even where another table seems to start */

struct search {
	struct module *module;
	uintptr_t low, size; /* the text */
	uint8_t *watched;    /* a bit for each byte of it */
	struct vec taken;    /* addresses that may be jump tables */
	bool failed;
};

static bool starts_instruction(const struct module *module, uintptr_t address)
{
	const struct function *function = function_at(module, address);
	const char *why;

	return !function || arch_check_offset(function_code(module, function),
					      address - function_start(module, function), &why) != -EINVAL;
}

static void mark(const struct search *search, uintptr_t target, uintptr_t source)
{
	size_t at = target - search->low;
	struct function *function;

	if (at >= search->size || !(search->watched[at / 8] >> at % 8 & 1))
		return;
	if (source && !starts_instruction(search->module, source))
		return;
	function = function_before(search->module, target - 1);
	for (; target - function_start(search->module, function) < ENTERED_BITS; function--) {
		function->entered |= 1 << (target - function_start(search->module, function));
		if (function == search->module->functions.data)
			break;
	}
}

static void visit(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct search *search = context;

	mark(search, target, source);
	if (taken && target - search->module->low < search->module->high - search->module->low)
		search->failed |= !vec_append(&search->taken, &target, sizeof target);
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(*(const uintptr_t *)a, *(const uintptr_t *)b);
}

/* A position-independent jump table holds 32-bit distances from its own start, or from each entry. */
static void mark_table(const struct search *search, uintptr_t table, uintptr_t next)
{
	const struct module *module = search->module;
	const Elf64_Phdr *segment = module_segment(module, table, PF_R);
	size_t offset = segment ? table - module->bias - segment->p_vaddr : 0;
	size_t size = segment ? MIN(segment->p_filesz - offset, MAX(next - table, TABLE_MIN * sizeof(int32_t))) : 0;
	int32_t entry;

	for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
		memcpy(&entry, module->file.image.data + segment->p_offset + offset + at, sizeof entry);
		if (table + entry - search->low >= search->size && table + at + entry - search->low >= search->size)
			break;
		mark(search, table + entry, 0);
		if (at < TABLE_MIN * sizeof entry)
			mark(search, table + at + entry, 0);
	}
}

/* In the file, a pointer is its link-time address, whether it stands in place or in a relocation. */
static void mark_pointers(const struct search *search, const Elf64_Phdr *segment)
{
	uint64_t word;

	for (size_t at = align_up(segment->p_offset, 8); at + 8 <= segment->p_offset + segment->p_filesz; at += 8) {
		memcpy(&word, search->module->file.image.data + at, sizeof word);
		mark(search, search->module->bias + word, 0);
	}
}

static void search_module(struct search *search)
{
	struct module *module = search->module;
	bool absolute = ((const Elf64_Ehdr *)module->file.image.data)->e_type == ET_EXEC && !module->bias;

	VEC_EACH(&module->functions, struct function, function) {
		size_t start = function_start(module, function) - search->low;

		for (size_t at = start + 1; at < start + WATCHED_BYTES; at++)
			search->watched[at / 8] |= 1 << at % 8;
	}
	for (const Elf64_Phdr *segment = module->headers; segment < module->headers + module->header_count; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		mark_pointers(search, segment);
		arch_scan_references(module_text(module, module->bias + segment->p_vaddr, SIZE_MAX), absolute, visit,
				     search);
	}
	for (uint32_t number = 1; number < symbol_count(module); number++)
		mark(search, module->bias + symbol_get(module, number).elf->st_value, 0);
	VEC_EACH(&module->functions, struct function, function)
		mark(search, function_start(module, function), 0);
	search->failed |= !vec_append(&search->taken, &module->high, sizeof module->high) ||
			  !vec_sort(&search->taken, sizeof(uintptr_t), by_address);
	for (const uintptr_t *table = search->taken.data; !search->failed && *table < module->high; table++)
		if (table[0] != table[1])
			mark_table(search, table[0], table[1]);
}

bool references_load(struct module *module)
{
	const struct function *first = module->functions.data, *last = function_before(module, UINTPTR_MAX);
	struct search search = {.module = module};
	struct vec watched = {0};

	if (module->has_references || !module->file.image.data || !last)
		return module->has_references;
	search.low = function_start(module, first);
	search.size = last->start - first->start + WATCHED_BYTES;
	search.watched = vec_grow(&watched, search.size / 8 + 1);
	if (search.watched)
		search_module(&search);
	module->has_references = search.watched && !search.failed;
	vec_free(&watched);
	vec_free(&search.taken);
	return module->has_references;
}
