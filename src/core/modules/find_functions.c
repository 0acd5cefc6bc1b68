/*
 * Most requests are for a few functions of a large module. So loading only deals the symbols out to blocks of text, and
 * a block's functions are listed when one of them is first needed.
 */
#include "core/modules/find_functions.h"

#include "base/sparse_memory.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/process/error.h"

#define BLOCK_BYTES 4096
#define FDE_BYTES_MAX (256 << 10)

struct block {
	uint32_t symbol;  /* the first of a chain */
	uint32_t covered; /* how far the symbols of earlier blocks reach */
	uint32_t first;	  /* among the functions, plus 1; or 0 until it is read */
	uint32_t count;
};

/* One mapping, which ends in room for as many functions as there can be. Offsets count from module->low. */
struct function_table {
	uintptr_t unwind_header;
	size_t unwind_count;
	uint32_t low, size; /* of the text */
	uint32_t *next_symbol;
	struct function *functions, *room_end;
	uint32_t function_count;
	struct block blocks[];
};

static uint32_t flags_of_fde(const struct fde *fde, uintptr_t start)
{
	return (fde_is_called_at(fde, start) ? 0 : FUNCTION_NOT_CALLED) | (fde->signal_frame ? FUNCTION_FRAGMENT : 0);
}

/* The first entry of the unwind table that starts at or above the address. */
static size_t unwind_entry_from(const struct function_table *table, uintptr_t address)
{
	size_t index =
		table->unwind_count ? eh_frame_search(table->unwind_header, table->unwind_count, address - 1) : 0;

	return index + (index < table->unwind_count && eh_frame_start(table->unwind_header, index) < address);
}

/* Returns the FDE's offset, or 0 if it is damaged or is not what the entry says. */
static uint32_t read_unwind_entry(const struct module *module, size_t index, struct fde *fde)
{
	uintptr_t header = module->function_table->unwind_header;
	uint32_t offset = eh_frame_entry(header, index) - module->low;

	return function_fde(module, offset, fde) && fde->start == eh_frame_start(header, index) ? offset : 0;
}

/* Finds the block's function with this start, or adds an empty one. Only a file that is written to meanwhile fails. */
static struct function *function_for(const struct module *module, struct function_block *block, uintptr_t address)
{
	struct function *place = block->end;
	uintptr_t start = address - module->low;

	if (start < block->low || start > block->last || place == module->function_table->room_end)
		return NULL;
	if (place != block->first && place[-1].start >= start) {
		place = block->first;
		for (size_t count = block->end - place; count > 1; count -= count / 2)
			place += place[count / 2].start <= start ? count / 2 : 0;
		if (place->start == start)
			return place;
		place += place->start < start;
		memmove(place + 1, place, (block->end - place) * sizeof *place);
	}
	block->end++;
	*place = (struct function){.start = start};
	return place;
}

static void add_unwind_entries(const struct module *module, struct function_block *block, size_t index)
{
	const struct function_table *table = module->function_table;

	for (; index < table->unwind_count &&
	       eh_frame_start(table->unwind_header, index) - module->low - block->low <= block->last - block->low;
	     index++) {
		struct fde fde;
		uint32_t offset = read_unwind_entry(module, index, &fde);
		uint32_t size = offset ? module_text(module, fde.start, fde.size).size : 0;
		struct function *function = size ? function_for(module, block, fde.start) : NULL;

		if (function && !function->fde) {
			function->fde = offset;
			function->flags = flags_of_fde(&fde, fde.start);
		}
		if (function)
			function->size = MAX(function->size, size);
	}
}

static void add_symbol(const struct module *module, struct function_block *block, struct symbol symbol)
{
	uintptr_t start = module->bias + symbol.elf->st_value;
	struct function *function = function_for(module, block, start);

	if (!function)
		return;
	if (symbol.elf->st_size > function->size)
		function->size = module_text(module, start, symbol.elf->st_size).size;
	/* An IFUNC's name belongs to the implementation, not to the resolver that the symbol marks. */
	if (ELF64_ST_TYPE(symbol.elf->st_info) != STT_FUNC)
		return;
	if (function->symbol && strcmp(symbol.name, symbol_get(module, function->symbol).name) != 0)
		function->flags |= FUNCTION_HAS_ALIASES;
	if (!function->symbol || symbol_is_plainer(module, symbol, symbol_get(module, function->symbol)))
		function->symbol = symbol.number;
}

static uint32_t next_function_symbol(const struct module *module, uint32_t number)
{
	while (number && !symbol_is_function(module, symbol_get(module, number)))
		number = module->function_table->next_symbol[number];
	return number;
}

#define EACH_SYMBOL_OF_BLOCK(module, block, number)                                     \
	for (uint32_t number = next_function_symbol(module, (block)->symbol); (number); \
	     (number) = next_function_symbol(module, (module)->function_table->next_symbol[number]))

/* Where the first function of a later block starts, which is found without reading that block. */
static uintptr_t start_after(const struct module *module, const struct function_block *block)
{
	const struct function_table *table = module->function_table;
	uintptr_t start = UINTPTR_MAX;
	struct fde fde;

	for (size_t i = unwind_entry_from(table, module->low + block->last + 1);
	     start == UINTPTR_MAX && i < table->unwind_count; i++)
		if (read_unwind_entry(module, i, &fde) && module_text(module, fde.start, fde.size).size)
			start = fde.start;
	for (size_t at = (size_t)block->last + 1 - table->low;
	     at < table->size && module->low + table->low + at < start; at += BLOCK_BYTES)
		EACH_SYMBOL_OF_BLOCK(module, &table->blocks[at / BLOCK_BYTES], number)
			start = MIN(start, module->bias + symbol_get(module, number).elf->st_value);
	return start;
}

static void share_fde(const struct module *module, struct function *function, uint32_t offset)
{
	struct fde fde;

	function->fde = offset;
	if (function_fde(module, offset, &fde) && function_start(module, function) - fde.start < fde.size)
		function->flags |= flags_of_fde(&fde, function_start(module, function));
}

/* Of the functions in earlier blocks, only how far they reach and the last unwind entry matter. */
static void find_extents(const struct module *module, const struct function_block *block, uint32_t covered,
			 size_t first_entry)
{
	struct fde fde;
	uint32_t outer_fde = first_entry ? read_unwind_entry(module, first_entry - 1, &fde) : 0;
	size_t size = outer_fde ? module_text(module, fde.start, fde.size).size : 0;

	if (size && fde.start + size > module->low + block->low)
		covered = MAX(covered, fde.start + size - module->low);
	else
		outer_fde = 0;
	for (struct function *function = block->first; function < block->end; function++) {
		uintptr_t start = function_start(module, function);

		if (!function->size) {
			uintptr_t next = function + 1 < block->end ? function_start(module, function + 1)
								   : start_after(module, block);

			function->flags |= FUNCTION_UNSIZED;
			function->size = module_text(module, start, next - start).size;
		}
		if (!function->fde && function->start < covered)
			share_fde(module, function, outer_fde);
		if (function->start + function->size < covered) {
			function->flags |= FUNCTION_NESTED;
		} else {
			covered = function->start + function->size;
			outer_fde = function->fde;
		}
	}
}

static bool is_plt(const struct module *module, const struct function *function)
{
	uint64_t address = function_start(module, function) - module->bias;

	for (size_t i = 0; i < COUNT_OF(module->file.plts); i++)
		if (address - module->file.plts[i].start < module->file.plts[i].size)
			return true;
	return !module->file.plts[0].size && arch_is_plt(function_code(module, function));
}

struct jump_search {
	struct code_view into;
	bool found;
};

static void note_jump(void *context, uintptr_t target)
{
	struct jump_search *search = context;

	search->found |= target - search->into.address < search->into.size;
}

/* An entry starts with its length, so the one before is found by searching back for a length that fits. */
static bool find_fde_before(const struct module *module, uintptr_t address, struct fde *fde)
{
	const struct function_table *table = module->function_table;
	struct bytes memory = module_memory(module, address);
	size_t most = memory.data ? MIN(address - (uintptr_t)memory.data, FDE_BYTES_MAX) : 0;
	uint32_t words[2];

	for (size_t back = sizeof words; back <= most; back += sizeof *words) {
		memcpy(words, (const void *)(address - back), sizeof words);
		if (words[0] != back - sizeof *words)
			continue;
		if (!words[1])
			return false;
		if (fde_parse(memory, address - back, fde) &&
		    eh_frame_entry(table->unwind_header, eh_frame_search(table->unwind_header, table->unwind_count,
									 fde->start)) == address - back)
			return true;
	}
	return false;
}

/* A compiler writes a cold part's FDE just after its function's, and the linker puts all cold parts first. */
static bool is_cold_part(const struct module *module, const struct function *function)
{
	struct jump_search search = {function_code(module, function), false};
	struct fde parent;

	if (function->fde && find_fde_before(module, module->low + function->fde, &parent) &&
	    parent.start > search.into.address)
		arch_scan_function(module_text(module, parent.start, parent.size), NULL, 0, note_jump, &search);
	return search.found;
}

static bool has_cold_name(const struct module *module, const struct function *function)
{
	const char *cold =
		function->flags & FUNCTION_HAS_DOT ? strstr(symbol_get(module, function->symbol).name, ".cold") : NULL;

	return cold && (!cold[5] || cold[5] == '.');
}

static void classify(const struct module *module, struct function *function)
{
	struct go_function go;

	if (strchr(symbol_get(module, function->symbol).name, '.'))
		function->flags |= FUNCTION_HAS_DOT;
	if (go_function_at(&module->go, function_start(module, function), &go))
		function->flags |= FUNCTION_GO | (go.flags & GO_ASSEMBLY ? FUNCTION_GO_ASSEMBLY : 0);
	if (function_start(module, function) == module->entry_point)
		function->flags = (function->flags & ~FUNCTION_FRAGMENT) | FUNCTION_NOT_CALLED;
	else if (function->symbol ? !(function->flags & FUNCTION_GO) && has_cold_name(module, function)
				  : function->flags & FUNCTION_NOT_CALLED || is_plt(module, function) ||
					    is_cold_part(module, function))
		function->flags |= FUNCTION_FRAGMENT | FUNCTION_NOT_CALLED;
}

static OUT_OF_LINE void read_block(const struct module *module, struct block *kept, struct function_block block)
{
	struct function_table *table = module->function_table;
	size_t first_entry = unwind_entry_from(table, module->low + block.low);

	block.first = block.end = table->functions + table->function_count;
	/* A block's names lie far apart, and are best waited for all at once. */
	for (uint32_t number = kept->symbol; number; number = table->next_symbol[number])
		__builtin_prefetch(symbol_get(module, number).name);
	add_unwind_entries(module, &block, first_entry);
	EACH_SYMBOL_OF_BLOCK(module, kept, number)
		add_symbol(module, &block, symbol_get(module, number));
	find_extents(module, &block, kept->covered, first_entry);
	for (struct function *function = block.first; function < block.end; function++)
		classify(module, function);
	kept->first = table->function_count + 1;
	kept->count = block.end - block.first;
	table->function_count += kept->count;
}

struct function_block function_block_at(const struct module *module, uint32_t offset)
{
	struct function_table *table = module->function_table;
	struct function_block block = {0};
	struct block *kept;

	if (!table || offset >= table->low + table->size)
		return (struct function_block){.low = table ? table->low + table->size : 0, .last = UINT32_MAX};
	if (offset < table->low)
		return (struct function_block){.last = table->low - 1};
	kept = &table->blocks[(offset - table->low) / BLOCK_BYTES];
	block.low = table->low + align_down(offset - table->low, BLOCK_BYTES);
	block.last = block.low + MIN(BLOCK_BYTES, table->low + table->size - block.low) - 1;
	if (!kept->first)
		read_block(module, kept, block);
	block.first = table->functions + kept->first - 1;
	block.end = block.first + kept->count;
	return block;
}

uint32_t function_symbol_next(const struct module *module, uintptr_t address, uint32_t number)
{
	const struct function_table *table = module->function_table;
	uintptr_t at = table ? address - module->low - table->low : 0;

	if (!table || at >= table->size)
		return 0;
	for (number = number ? table->next_symbol[number] : table->blocks[at / BLOCK_BYTES].symbol; number;
	     number = table->next_symbol[number]) {
		struct symbol symbol = symbol_get(module, number);

		if (module->bias + symbol.elf->st_value == address && symbol_is_function(module, symbol))
			break;
	}
	return number;
}

/* Backwards, so that each chain rises. The names are left unread. */
static void deal_symbols(struct function_table *table, const struct symbol_table *symbols, uint32_t first,
			 uint64_t text)
{
	for (size_t i = symbols->count; i-- > !first;) {
		const Elf64_Sym *symbol = &symbols->symbols[i];
		uint64_t at = symbol->st_value - text;
		struct block *block;

		if (at >= table->size || !has_function_type(symbol))
			continue;
		block = &table->blocks[at / BLOCK_BYTES];
		table->next_symbol[first + i] = block->symbol;
		block->symbol = first + i;
		block[1].covered = MAX(block[1].covered, table->low + at + MIN(symbol->st_size, table->size - at));
	}
}

static void measure(struct module *module, struct function_table *table)
{
	table->unwind_header = module_unwind_header(module, &table->unwind_count);
	table->low = module->text_low - module->low;
	table->size = module->text_high - module->text_low;
}

int functions_load(struct module *module)
{
	int error = module_open(module);
	struct function_table shape = {0}, *table;
	size_t blocks, symbols;
	uint64_t text;

	if (error || module->has_functions)
		return error;
	measure(module, &shape);
	blocks = shape.size / BLOCK_BYTES + 2;
	symbols = symbol_count(module);
	module->function_table_bytes = sizeof shape + blocks * sizeof(struct block) + symbols * sizeof(uint32_t) +
				       (symbols + shape.unwind_count + 1) * sizeof(struct function);
	table = map_sparse(module->function_table_bytes);
	if (!table)
		return out_of_memory();
	*table = shape;
	table->next_symbol = (uint32_t *)(table->blocks + blocks);
	table->functions = (struct function *)(table->next_symbol + symbols);
	table->room_end = table->functions + symbols + table->unwind_count + 1;
	prefault(table, (char *)table->functions - (char *)table);
	text = module->low + table->low - module->bias;
	deal_symbols(table, &module->tables[LOCAL], module->tables[EXPORTED].count, text);
	deal_symbols(table, &module->tables[EXPORTED], 0, text);
	for (size_t i = 1; i < blocks; i++)
		table->blocks[i].covered = MAX(table->blocks[i].covered, table->blocks[i - 1].covered);
	module->function_table = table;
	module->has_functions = true;
	return 0;
}
