/* How far a site's plan may look: as far as the shortest jump reaches, and a little more. */
#include "cli/analysis/module_facts.h"

#include <stdio.h>

#include "cli/common/sweeps.h"
#include "core/modules/branch_targets.h"
#include "core/modules/file_module.h"
#include "core/modules/module_file.h"
#include "core/resolve/pinned_code.h"

#define NEAR 160
#define KEPT_BYTES_MAX (2 << 20) /* of text that has been read */

struct facts {
	struct module *module;
	struct vec functions, doubts, excerpts, bytes;
	struct function *last_added;
	bool has_branch_targets, failed;
};

static void add(struct facts *facts, struct vec *vec, const void *data, size_t size)
{
	facts->failed |= !vec_append(vec, data, size);
}

static void add_excerpt(struct facts *facts, uintptr_t start, uintptr_t end)
{
	add(facts, &facts->excerpts, &(struct excerpt){start - facts->module->low, end - start},
	    sizeof(struct excerpt));
}

/* The padding after a function counts only once the function that follows it is there too. */
static void add_function(struct facts *facts, struct function *function)
{
	struct function copy = *function, *last = facts->last_added;

	if (last && function_next(facts->module, last) == function && !facts->failed &&
	    function_dead_after(facts->module, last)) {
		VEC_AT(&facts->functions, struct function, VEC_COUNT(&facts->functions, struct function) - 1)->flags |=
			FUNCTION_GAP_DEAD;
		add_excerpt(facts, function_end(facts->module, last), function_start(facts->module, function));
	}
	copy.flags = (copy.flags | FUNCTION_GAP_KNOWN) & ~FUNCTION_GAP_DEAD;
	add(facts, &facts->functions, &copy, sizeof copy);
	facts->last_added = function;
}

static void add_functions(struct facts *facts, const struct match *match)
{
	struct function *function = function_before(facts->module, match->address - NEAR);

	if (!function)
		function = function_from(facts->module, 0);
	if (match->function && match->function->start < function->start)
		function = match->function;
	for (; function; function = function_next(facts->module, function)) {
		if (!facts->last_added || function->start > facts->last_added->start)
			add_function(facts, function);
		if (function_start(facts->module, function) > match->address + NEAR)
			break;
	}
}

static int by_offset(const void *a, const void *b)
{
	return COMPARE(((const struct excerpt *)a)->offset, ((const struct excerpt *)b)->offset);
}

/* Joins the excerpts that touch, and gives them their bytes. That is the last use of a large text. */
static void fill_excerpts(struct facts *facts)
{
	struct excerpt *last = NULL;
	const uint8_t *kept = NULL;

	facts->failed |= !vec_sort(&facts->excerpts, sizeof *last, by_offset);
	VEC_EACH(&facts->excerpts, const struct excerpt, next) {
		struct excerpt wanted = *next;
		uint32_t start = last ? MAX(wanted.offset, last->offset + last->size) : wanted.offset;
		struct code_view text = module_text(facts->module, facts->module->low + start,
						    MAX(wanted.offset + wanted.size, start) - start);

		if (!last || start > last->offset + last->size) {
			last = last ? last + 1 : facts->excerpts.data;
			*last = (struct excerpt){start, 0, facts->bytes.size};
		}
		last->size += text.size;
		add(facts, &facts->bytes, text.bytes, text.size);
		kept = kept ?: text.bytes;
		if ((uintptr_t)text.bytes > (uintptr_t)kept + KEPT_BYTES_MAX) {
			module_let_go(facts->module, kept, text.bytes - kept);
			kept = text.bytes;
		}
	}
	facts->excerpts.size = last ? (char *)(last + 1) - (char *)facts->excerpts.data : 0;
}

static void add_doubt(struct facts *facts, uintptr_t address, const char *why, bool pinned)
{
	struct doubt doubt = {.offset = address - facts->module->low, .pinned = pinned};

	if (!why)
		return;
	snprintf(doubt.why, sizeof doubt.why, "%s", why);
	add(facts, &facts->doubts, &doubt, sizeof doubt);
}

/* Filler need not be whole instructions. So a doubt in a later function stands only if it is found from its start. */
static size_t confirmed_bytes(struct module *module, uintptr_t address, size_t span, const char **why)
{
	for (size_t from = 0;;) {
		struct code_view code = module_text(module, address + from, PLAN_BYTES);
		size_t size = from + arch_confirm_code(code, MIN(span - from, code.size), why);
		const struct function *function, *next;

		if (!*why)
			return size;
		await_functions(module);
		function = function_at(module, address + from);
		next = function ? function_from(module, function_end(module, function)) : NULL;
		if (!next || function_start(module, next) > address + size)
			return size;
		from = function_start(module, next) - address;
	}
}

static void add_doubts(struct facts *facts, const struct match *match)
{
	const char *why;
	size_t size = confirmed_bytes(facts->module, match->address, ARCH_PATCH_MAX, &why);

	add_doubt(facts, match->address + size, why, false);
	size = movable_bytes(facts->module, match->address, PLAN_BYTES, &why);
	add_doubt(facts, match->address + size, why, true);
}

static void add_branch_targets(struct facts *facts)
{
	await_branch_targets(facts->module);
	facts->has_branch_targets = facts->module->has_branch_targets;
	VEC_EACH(&facts->functions, struct function, function)
		if (facts->has_branch_targets && !(function->flags & FUNCTION_ENTERED_KNOWN))
			function->entered = function_entered(facts->module, function);
}

static void locate_frames(struct module *module, struct module_answer *head)
{
	if (module_header(module, PT_GNU_EH_FRAME) || module_open(module) || !module->file.eh_frame_size)
		return;
	head->eh_frame = module->bias + module->file.eh_frame - module->low;
	head->eh_frame_size = module->file.eh_frame_size;
}

static bool put_facts(struct vec *answer, const struct facts *facts, uint32_t file)
{
	struct module_answer head = {
		.file = file,
		.function_count = VEC_COUNT(&facts->functions, struct function),
		.doubt_count = VEC_COUNT(&facts->doubts, struct doubt),
		.excerpt_count = VEC_COUNT(&facts->excerpts, struct excerpt),
		.excerpt_bytes = facts->bytes.size,
		.has_branch_targets = facts->has_branch_targets,
		.has_lines = facts->module && module_has_lines(facts->module),
		.has_llvm_lines = facts->module && module_has_llvm_lines(facts->module),
	};

	if (facts->module)
		locate_frames(facts->module, &head);
	if (facts->module && facts->module->go.count) {
		head.go_header = facts->module->go.header - facts->module->low;
		head.go_text = facts->module->go.text - facts->module->low;
		head.go_types = facts->module->go.types - facts->module->low;
	}
	return !facts->failed && message_put(answer, &head, sizeof head) &&
	       message_put(answer, facts->functions.data, facts->functions.size) &&
	       message_put(answer, facts->doubts.data, facts->doubts.size) &&
	       message_put(answer, facts->excerpts.data, facts->excerpts.size) &&
	       message_put(answer, facts->bytes.data, facts->bytes.size);
}

bool put_module_facts(struct vec *answer, struct mirror *mirror, const struct found_site *sites, size_t count)
{
	struct facts facts = {mirror ? mirror->module : NULL};
	bool good;

	if (!facts.module || !count)
		return put_facts(answer, &facts, mirror ? mirror->number : 0);
	for (size_t i = 0; i < count; i++)
		add_doubts(&facts, &sites[i].match);
	await_functions(facts.module);
	for (size_t i = 0; i < count; i++)
		if (sites[i].match.function)
			function_flow(facts.module, sites[i].match.function);
	for (size_t i = 0; i < count; i++) {
		const struct match *match = &sites[i].match;

		add_excerpt(&facts, match->function ? function_start(facts.module, match->function) : match->address,
			    match->address + PLAN_BYTES);
		add_functions(&facts, match);
	}
	add_branch_targets(&facts);
	fill_excerpts(&facts);
	good = put_facts(answer, &facts, mirror->number);
	vec_free(&facts.functions);
	vec_free(&facts.doubts);
	vec_free(&facts.excerpts);
	vec_free(&facts.bytes);
	return good;
}
