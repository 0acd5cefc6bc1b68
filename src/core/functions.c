#include "core/functions.h"

#include "core/eh_frame.h"
#include "core/error.h"
#include "core/symbols.h"

#define GAP_MAX 256
#define NESTING_MAX 16

static bool parse_fde(const struct module *module, uint32_t offset, struct fde *fde)
{
	return offset && fde_parse(module_memory(module, module->low + offset), module->low + offset, fde);
}

/* `before` maps where an FDE lies to the start of the function whose FDE precedes it. */
static bool add_unwind_entries(struct module *module, struct map *before)
{
	const Elf64_Phdr *header = module_header(module, PT_GNU_EH_FRAME);
	uintptr_t table = header ? module->bias + header->p_vaddr : 0;
	struct bytes memory = module_memory(module, table);
	size_t count = memory.data ? eh_frame_count(memory, table) : 0;

	for (size_t i = 0; i < count; i++) {
		uintptr_t at = eh_frame_entry(table, i);
		struct function function = {.fde = at - module->low};
		uint64_t *previous;
		struct fde fde;

		if (!parse_fde(module, function.fde, &fde) ||
		    !(function.size = module_text(module, fde.start, fde.size).size))
			continue;
		function.start = fde.start - module->low;
		previous = map_put(before, fde.next - module->low);
		if (!previous || !vec_append(&module->functions, &function, sizeof function))
			return false;
		*previous = fde.start;
	}
	return true;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct function *)a)->start, ((const struct function *)b)->start);
}

static void add_alias(const struct module *module, struct function *function, const struct function *alias)
{
	function->size = MAX(function->size, alias->size);
	if (!function->symbol || (alias->symbol && symbol_is_plainer(module, symbol_get(module, alias->symbol),
								     symbol_get(module, function->symbol))))
		function->symbol = alias->symbol;
}

static bool sort_and_merge(struct module *module)
{
	struct function *last = NULL;

	if (!vec_sort(&module->functions, sizeof *last, by_start))
		return false;
	VEC_EACH(&module->functions, struct function, next) {
		if (last && last->start == next->start)
			add_alias(module, last, next);
		else
			*(last = last ? last + 1 : next) = *next;
	}
	module->functions.size = last ? (char *)(last + 1) - (char *)module->functions.data : 0;
	return true;
}

/* Most symbols name a function that the unwind tables gave us already. */
static bool add_symbols(struct module *module)
{
	struct vec others = {0};
	bool enough = true;

	for (uint32_t number = 1; enough && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);
		uintptr_t start = module->bias + symbol.elf->st_value;
		struct function function = {.start = start - module->low}, *known;

		if (!symbol_is_function(module, symbol))
			continue;
		function.size = module_text(module, start, symbol.elf->st_size).size;
		/* An IFUNC's name belongs to the implementation, not to the resolver that the symbol marks. */
		function.symbol = ELF64_ST_TYPE(symbol.elf->st_info) == STT_FUNC ? number : 0;
		known = function_before(module, start);
		if (known && known->start == function.start)
			add_alias(module, known, &function);
		else
			enough = vec_append(&others, &function, sizeof function);
	}
	enough = enough && vec_append(&module->functions, others.data, others.size);
	vec_free(&others);
	return enough;
}

static void find_extents(const struct module *module)
{
	const struct function *outer = NULL;

	VEC_EACH(&module->functions, struct function, function) {
		const struct function *next = function_next(module, function);
		uint32_t covered = outer ? outer->start + outer->size : 0;

		if (!function->size) {
			function->flags |= FUNCTION_UNSIZED;
			function->size = module_text(module, function_start(module, function),
						     next ? next->start - function->start : SIZE_MAX)
						 .size;
		}
		if (!function->fde && outer && function->start < covered)
			function->fde = outer->fde;
		if (function->start + function->size < covered)
			function->flags |= FUNCTION_NESTED;
		else
			outer = function;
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

/* A compiler writes a cold part's FDE just after its function's, and the linker puts all cold parts first. */
static bool is_cold_part(const struct module *module, const struct function *function, const struct map *before)
{
	struct jump_search search = {function_code(module, function), false};
	uintptr_t parent = map_get(before, function->fde);

	if (parent > search.into.address)
		function_scan(module, function_before(module, parent), note_jump, &search);
	return search.found;
}

static bool has_cold_name(const struct module *module, const struct function *function)
{
	const char *cold = strstr(symbol_get(module, function->symbol).name, ".cold");

	return cold && (!cold[5] || cold[5] == '.');
}

static void classify(const struct module *module, struct function *function, const struct map *before)
{
	uintptr_t start = function_start(module, function);
	struct fde fde = {0};
	bool described = parse_fde(module, function->fde, &fde) && start - fde.start < fde.size;
	bool called = !described || fde_is_called_at(&fde, start);

	if (!called || start == module->entry_point)
		function->flags |= FUNCTION_NOT_CALLED;
	if (start == module->entry_point)
		return;
	if (function->symbol
		    ? has_cold_name(module, function) || (described && fde.signal_frame)
		    : !called || is_plt(module, function) || (described && is_cold_part(module, function, before)))
		function->flags |= FUNCTION_FRAGMENT | FUNCTION_NOT_CALLED;
}

int functions_load(struct module *module)
{
	struct map before = {0};
	int error = module_open(module);

	if (error || module->has_functions)
		return error;
	module->has_functions = add_unwind_entries(module, &before) && sort_and_merge(module) && add_symbols(module) &&
				sort_and_merge(module);
	if (module->has_functions) {
		find_extents(module);
		VEC_EACH(&module->functions, struct function, function)
			classify(module, function, &before);
	} else {
		vec_free(&module->functions);
	}
	map_free(&before);
	return module->has_functions ? 0 : out_of_memory();
}

struct function *function_before(const struct module *module, uintptr_t address)
{
	struct function *first = module->functions.data;
	size_t count = VEC_COUNT(&module->functions, struct function);
	uintptr_t offset = address - module->low;

	if (!count || address < function_start(module, first))
		return NULL;
	/* With no branch to mispredict. */
	for (; count > 1; count -= count / 2)
		first += -(size_t)(first[count / 2].start <= offset) & count / 2;
	return first;
}

struct function *function_at(const struct module *module, uintptr_t address)
{
	struct function *function = function_before(module, address);

	for (int i = 0; function && i < NESTING_MAX; i++, function--) {
		if (address < function_end(module, function))
			return function;
		if (!(function->flags & FUNCTION_NESTED))
			break;
	}
	return NULL;
}

struct code_view function_code(const struct module *module, const struct function *function)
{
	return module_text(module, function_start(module, function), function->size);
}

static void ignore_jump(void *context, uintptr_t target)
{
	(void)context;
	(void)target;
}

unsigned function_scan(const struct module *module, struct function *function, jump_visitor *visit, void *context)
{
	static struct vec rows;
	struct fde fde;

	if (function->flags & FUNCTION_SCANNED && !visit)
		return function->flags;
	rows.size = 0;
	if (parse_fde(module, function->fde, &fde) && !fde_rows(&fde, function_start(module, function), &rows))
		return function->flags | FACT_READS_CALLER | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
	function->flags |= FUNCTION_SCANNED | arch_scan_function(function_code(module, function), rows.data,
								 VEC_COUNT(&rows, struct cfa_row),
								 visit ? visit : ignore_jump, context);
	return function->flags;
}

size_t function_dead_after(const struct module *module, struct function *function)
{
	const struct function *next = function_next(module, function);
	size_t size = next ? (size_t)next->start - function->start - function->size : 0;

	if (!size || size > GAP_MAX || function->flags & FUNCTION_NESTED)
		return 0;
	if (!(function->flags & FUNCTION_GAP_KNOWN)) {
		function->flags |= FUNCTION_GAP_KNOWN;
		if (arch_padding(module_text(module, function_end(module, function), size)) == size &&
		    !(function_scan(module, function, NULL, NULL) & FACT_FALLS_THROUGH))
			function->flags |= FUNCTION_GAP_DEAD;
	}
	return function->flags & FUNCTION_GAP_DEAD ? size : 0;
}
