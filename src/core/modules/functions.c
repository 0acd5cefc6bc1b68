#include "core/modules/functions.h"

#define GAP_MAX 256
#define NESTING_MAX 16

static uint32_t offset_of(const struct module *module, uintptr_t address)
{
	return address < module->low ? 0 : MIN(address - module->low, UINT32_MAX);
}

/* The block must have one that starts at or below the offset. */
static struct function *search_block(struct function_block block, uint32_t offset)
{
	struct function *first = block.first;

	/* With no branch to mispredict. */
	for (size_t count = block.end - first; count > 1; count -= count / 2)
		first += -(size_t)(first[count / 2].start <= offset) & count / 2;
	return first;
}

struct function *function_before(const struct module *module, uintptr_t address)
{
	for (uint32_t offset = offset_of(module, address); address >= module->low;) {
		struct function_block block = function_block_at(module, offset);

		if (block.first != block.end && block.first->start <= offset)
			return search_block(block, offset);
		if (!block.low)
			break;
		offset = block.low - 1;
	}
	return NULL;
}

struct function *function_from(const struct module *module, uintptr_t address)
{
	for (uint32_t offset = offset_of(module, address);;) {
		struct function_block block = function_block_at(module, offset);

		if (block.first != block.end && block.end[-1].start >= offset)
			return block.first->start >= offset ? block.first : search_block(block, offset - 1) + 1;
		if (block.last == UINT32_MAX)
			return NULL;
		offset = block.last + 1;
	}
}

struct function *function_next(const struct module *module, const struct function *function)
{
	struct function_block block = function_block_at(module, function->start);

	if (function + 1 < block.end)
		return (struct function *)function + 1;
	return block.last == UINT32_MAX ? NULL : function_from(module, module->low + block.last + 1);
}

struct function *function_previous(const struct module *module, const struct function *function)
{
	return function->start ? function_before(module, function_start(module, function) - 1) : NULL;
}

struct function *function_at(const struct module *module, uintptr_t address)
{
	struct function *function = function_before(module, address);

	for (int i = 0; function && i < NESTING_MAX; i++, function = function_previous(module, function)) {
		if (address < function_end(module, function))
			return function;
		if (!(function->flags & FUNCTION_NESTED))
			break;
	}
	return NULL;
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
	if (function_fde(module, function->fde, &fde) && !fde_rows(&fde, function_start(module, function), &rows))
		return function->flags | FACT_READS_CALLER | FACT_JUMPS_UNKNOWN | FACT_FALLS_THROUGH;
	function->flags |= FUNCTION_SCANNED | arch_scan_function(function_code(module, function), rows.data,
								 VEC_COUNT(&rows, struct cfa_row),
								 visit ? visit : ignore_jump, context);
	return function->flags;
}

unsigned function_flow(const struct module *module, struct function *function)
{
	if (!ARCH_WINDOWS)
		return function_scan(module, function, NULL, NULL);
	if (!(function->flags & FUNCTION_FLOW_KNOWN))
		function->flags |= FUNCTION_FLOW_KNOWN | arch_scan_flow(function_code(module, function), function->fde);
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
		    !(function_flow(module, function) & FACT_FALLS_THROUGH))
			function->flags |= FUNCTION_GAP_DEAD;
	}
	return function->flags & FUNCTION_GAP_DEAD ? size : 0;
}
