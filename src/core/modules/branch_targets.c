/* What can lead far is searched for in the whole module, once. Short branches are looked for around each function. */
#include "core/modules/branch_targets.h"

#include <errno.h>
#include <sched.h>

#include "base/util.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"

#define TABLE_MIN 16 /* entries, even where another table seems to start */
#define PIECE_BYTES (2 << 20)

/* A bit for each address of a range. */
struct address_set {
	uintptr_t low, size;
	uint64_t *words;
};

struct search {
	const struct module *module;
	struct address_set targets; /* in the text */
	struct address_set taken;   /* what may be jump tables */
};

static bool make_set(struct address_set *set, struct vec *memory, uintptr_t low, uintptr_t high)
{
	*set = (struct address_set){low, high - low, vec_grow(memory, ((high - low) / 64 + 2) * sizeof(uint64_t))};
	return set->words;
}

static bool is_in_range(struct address_set set, uintptr_t address)
{
	return address - set.low < set.size;
}

static void add(struct address_set set, uintptr_t address)
{
	if (is_in_range(set, address))
		set.words[(address - set.low) / 64] |= UINT64_C(1) << (address - set.low) % 64;
}

/* The first member at or above the address, or else the end of the range. */
static uintptr_t member_from(struct address_set set, uintptr_t address)
{
	for (size_t at = address - set.low; at < set.size; at = align_down(at + 64, 64))
		if (set.words[at / 64] >> at % 64)
			return set.low + at + __builtin_ctzll(set.words[at / 64] >> at % 64);
	return set.low + set.size;
}

static void note_far(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	const struct search *search = context;

	(void)source;
	add(search->targets, target);
	if (taken)
		add(search->taken, target);
}

/* A position-independent jump table holds 32-bit distances from its own start, or from each entry. */
static void mark_table(const struct search *search, const uint8_t *entries, size_t size, uintptr_t table)
{
	int32_t entry;

	for (size_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
		memcpy(&entry, entries + at, sizeof entry);
		if (!is_in_range(search->targets, table + entry) && !is_in_range(search->targets, table + at + entry))
			break;
		add(search->targets, table + entry);
		if (at < TABLE_MIN * sizeof entry)
			add(search->targets, table + at + entry);
	}
}

/* In the file, a pointer is its link-time address, whether it stands in place or in a relocation. */
static void mark_pointers(const struct search *search, size_t offset, size_t end)
{
	const uint8_t *image = search->module->file.image.data;
	struct address_set targets = search->targets;
	uint64_t word;

	targets.low -= search->module->bias;
	for (; offset + sizeof word <= end; offset += sizeof word) {
		memcpy(&word, image + offset, sizeof word);
		add(targets, word);
	}
}

/* A large module is mostly data that nothing else here reads, so that is let go piece by piece. */
static void search_data(const struct search *search, const Elf64_Phdr *segment)
{
	const struct elf_file *file = &search->module->file;
	uintptr_t to_address = search->module->bias + segment->p_vaddr - segment->p_offset;
	uintptr_t table = member_from(search->taken, to_address + segment->p_offset), next;
	size_t end = segment->p_offset + segment->p_filesz;

	for (size_t start = segment->p_offset, stop; start < end; start = stop) {
		stop = MIN(align_down(start + PIECE_BYTES, PIECE_BYTES), end);
		mark_pointers(search, align_up(start, sizeof(uint64_t)), stop);
		for (; is_in_range(search->taken, table) && table - to_address < stop; table = next) {
			next = member_from(search->taken, table + 1);
			mark_table(search, file->image.data + (table - to_address),
				   MIN(end - (table - to_address), MAX(next - table, TABLE_MIN * sizeof(int32_t))),
				   table);
		}
		if (stop - start == PIECE_BYTES && !(segment->p_flags & PF_X))
			elf_file_let_go(file, start, PIECE_BYTES);
	}
}

static void search_module(struct search *search)
{
	const struct module *module = search->module;
	const Elf64_Phdr *end = module->headers + module->header_count;
	bool absolute = ((const Elf64_Ehdr *)module->file.image.data)->e_type == ET_EXEC && !module->bias;

	for (const Elf64_Phdr *segment = module->headers; segment < end; segment++)
		if (segment->p_type == PT_LOAD)
			arch_scan_references(module_text(module, module->bias + segment->p_vaddr, SIZE_MAX),
					     absolute ? REFERENCES_FAR_OR_ABSOLUTE : REFERENCES_FAR, note_far, search);
	for (const Elf64_Phdr *segment = module->headers; segment < end; segment++)
		if (segment->p_type == PT_LOAD)
			search_data(search, segment);
	for (const struct symbol_table *table = module->tables; table <= &module->tables[LOCAL]; table++)
		for (size_t i = 0; i < table->count; i++)
			add(search->targets, module->bias + table->symbols[i].st_value);
}

static bool find_targets(struct module *module)
{
	struct search search = {.module = module};
	struct vec taken = {0};
	bool has_room = make_set(&search.targets, &module->branch_targets, module->text_low, module->text_high) &&
			make_set(&search.taken, &taken, module->low, module->high);

	if (has_room)
		search_module(&search);
	else
		vec_free(&module->branch_targets);
	vec_free(&taken);
	return has_room;
}

bool branch_targets_load(struct module *module)
{
	bool has_targets = __atomic_load_n(&module->has_branch_targets, __ATOMIC_ACQUIRE);

	/* Only a real file has its pointers as the linker left them. */
	if (has_targets || !module->file.inode || !module->has_functions)
		return has_targets;
	/* If another thread is searching, its result is awaited. */
	while (__atomic_exchange_n(&module->seeks_branch_targets, true, __ATOMIC_ACQUIRE))
		sched_yield();
	has_targets = __atomic_load_n(&module->has_branch_targets, __ATOMIC_ACQUIRE) || find_targets(module);
	__atomic_store_n(&module->has_branch_targets, has_targets, __ATOMIC_RELEASE);
	__atomic_store_n(&module->seeks_branch_targets, false, __ATOMIC_RELEASE);
	return has_targets;
}

struct near_search {
	const struct module *module;
	uintptr_t start;
	uint16_t entered;
};

static bool starts_instruction(const struct module *module, uintptr_t address)
{
	const struct function *function = function_at(module, address);
	const char *why;

	return !function || arch_check_offset(function_code(module, function),
					      address - function_start(module, function), &why) != -EINVAL;
}

static void note_short(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct near_search *search = context;

	(void)taken;
	if (target - search->start - 1 < ENTERED_BITS - 1 && (!source || starts_instruction(search->module, source)))
		search->entered |= 1 << (target - search->start);
}

uint16_t function_entered(const struct module *module, const struct function *function)
{
	uintptr_t start = function_start(module, function), at = start - module->text_low;
	const Elf64_Phdr *segment = module_segment(module, start, PF_X);
	size_t before = segment ? MIN(SHORT_BRANCH_REACH, start - module->bias - segment->p_vaddr) : 0;
	struct near_search search = {module, start};
	uint32_t far;

	memcpy(&far, (const uint8_t *)module->branch_targets.data + at / 8, sizeof far);
	search.entered = far >> at % 8;
	for (const struct function *next = function_from(module, start + 1);
	     next && next->start - function->start < ENTERED_BITS; next = function_next(module, next))
		search.entered |= 1 << (next->start - function->start);
	arch_scan_references(module_text(module, start - before, before + ENTERED_BITS + SHORT_BRANCH_REACH),
			     REFERENCES_SHORT, note_short, &search);
	return search.entered;
}

struct target_search {
	uintptr_t address;
	bool is_found;
};

static void note_branch(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct target_search *search = context;

	(void)source;
	search->is_found |= target == search->address && !taken;
}

/* Other bytes often look like a short branch, so those are decoded, from far enough back to have fallen into step. */
bool is_branch_target(struct module *module, uintptr_t address)
{
	const Elf64_Phdr *segment = module_segment(module, address, PF_X);
	uintptr_t low = segment ? module->bias + segment->p_vaddr : address;
	size_t back = MIN(2 * SHORT_BRANCH_REACH, address - low);
	struct target_search search = {address};

	if (arch_branches_to(module_text(module, address - back, back + SHORT_BRANCH_REACH), back))
		return true;
	arch_scan_references(module_text(module, low, SIZE_MAX), REFERENCES_FAR, note_branch, &search);
	return search.is_found;
}
