/*
 * libc blocks signals by inline system calls, in places that change with each release. So we do not ask where. One of
 * its functions is taken to be safe only if it is exported and libc's own code and data never lead to it: then only the
 * program calls it, under a mask that we see.
 */
#include "core/resolve/blocked_code.h"

#include "base/libc_names.h"
#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/module_file.h"
#include "core/resolve/go_rules.h"

struct search {
	struct module *module;
	const struct function *from;
	struct vec pending; /* of functions that are marked, and not yet read */
	bool failed;
};

static void mark(struct search *search, struct function *function)
{
	if (!function || function->flags & FUNCTION_MAY_RUN_BLOCKED)
		return;
	function->flags |= FUNCTION_MAY_RUN_BLOCKED;
	search->failed |= !vec_append(&search->pending, &function, sizeof(struct function *));
}

static void mark_pointer(void *context, uintptr_t word, uintptr_t target)
{
	struct search *search = context;
	struct function *function = function_at(search->module, target);

	(void)word;
	if (function && function_start(search->module, function) == target)
		mark(search, function);
}

static void mark_mention(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct search *search = context;

	if (taken)
		mark_pointer(search, source, target);
	else if (!search->from || target - function_start(search->module, search->from) >= search->from->size)
		mark(search, function_at(search->module, target));
}

/* The words of a loaded module are relocated, and those of a file are not. */
static void mark_data(struct search *search, const Elf64_Phdr *segment)
{
	uintptr_t bias = search->module->bias, end = bias + segment->p_vaddr + segment->p_filesz;

	for (uintptr_t at = align_up(bias + segment->p_vaddr, sizeof at); at + sizeof at <= end; at += sizeof at) {
		mark_pointer(search, at, *(const uintptr_t *)at);
		mark_pointer(search, at, *(const uintptr_t *)at + bias);
	}
}

static void mark_unexported(struct search *search)
{
	const struct module *module = search->module;
	const struct symbol_table *exports = &module->tables[EXPORTED];
	struct hash_map exported = {0}; /* the set of their starts */

	for (size_t i = 0; i < exports->count; i++) {
		const struct function *function = function_at(module, module->bias + exports->symbols[i].st_value);
		uint64_t *is_exported;

		if (!function || ELF64_ST_TYPE(exports->symbols[i].st_info) != STT_FUNC)
			continue;
		is_exported = hash_map_put(&exported, function_start(module, function));
		search->failed |= !is_exported;
		if (is_exported)
			*is_exported = true;
	}
	EACH_FUNCTION(module, function)
		if (!hash_map_get(&exported, function_start(module, function)))
			mark(search, function);
	hash_map_free(&exported);
}

/* An exported function that nothing leads to may block signals too, so what it calls counts, like all the rest. */
static void mark_in_libc(struct search *search)
{
	struct module *module = search->module;

	mark_unexported(search);
	dynamic_pointers(module, mark_pointer, search);
	for (const Elf64_Phdr *segment = module->headers; segment < module->headers + module->header_count; segment++)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			mark_data(search, segment);
	EACH_FUNCTION(module, function) {
		struct function *next = function_next(module, function);
		uintptr_t end = function_end(module, function);

		search->from = function;
		arch_scan_mentions(function_code(module, function), mark_mention, search);
		if (next && function_start(module, next) > end)
			arch_scan_mentions(module_text(module, end, function_start(module, next) - end), mark_mention,
					   search);
		if (next && !(next->flags & FUNCTION_MAY_RUN_BLOCKED) &&
		    function_flow(module, function) & FACT_FALLS_THROUGH)
			mark(search, next);
	}
}

static void mark_in_allocator(struct search *search)
{
	static const char *const entries[] = {"malloc", "calloc", "realloc", "free"};
	struct module *module = search->module;

	for (size_t i = 0; i < COUNT_OF(entries); i++)
		mark_pointer(search, 0, symbol_export(module, entries[i]));
	for (size_t i = 0; i < VEC_COUNT(&search->pending, struct function *); i++) {
		search->from = *VEC_AT(&search->pending, struct function *, i);
		arch_scan_mentions(function_code(module, search->from), mark_mention, search);
	}
}

/* All of the loader may run as a thread starts. */
bool may_run_blocked(struct module *module, const struct function *function)
{
	struct search search = {module};

	if (function && function->flags & FUNCTION_GO)
		return go_may_run_blocked(module, function);
	if (!function || !(names_libc(module->name) || module_is_allocator(module)))
		return module_is_system(module);
	if (!module->has_blocked_code) {
		EACH_FUNCTION(module, each)
			each->flags &= ~FUNCTION_MAY_RUN_BLOCKED;
		(module_is_system(module) ? mark_in_libc : mark_in_allocator)(&search);
		module->has_blocked_code = !search.failed;
		vec_free(&search.pending);
	}
	return search.failed || function->flags & FUNCTION_MAY_RUN_BLOCKED;
}
