#include "cli/common/sweeps.h"

#include <stdlib.h>

#include "arch/system_calls.h"
#include "cli/common/threads.h"
#include "core/modules/branch_targets.h"
#include "core/modules/file_module.h"
#include "core/modules/symbols.h"

#define SPAN_BYTES 4096
#define SPAN_OVERLAP 4 /* for an instruction that starts in one span and ends in the next */
#define PIECE_SPANS 256
#define PIECE_BYTES ((size_t)PIECE_SPANS * SPAN_BYTES)
#define SWEPT_AHEAD_MIN (256 << 10)
#define KEPT_BYTES_MAX (4 << 20)
#define PIECE_FUNCTIONS 512
#define READ_AHEAD_MIN 4096 /* functions */

struct sweep {
	struct job job;
	struct module *module;
	bool may_have_call[]; /* for each span of the text */
};

static struct hash_map call_sweeps = {.entries.on_heap = true}, target_sweeps = {.entries.on_heap = true};

static void start(struct hash_map *sweeps, struct module *module, struct job job, size_t spans)
{
	uint64_t *known = hash_map_put(sweeps, (uintptr_t)module);
	struct sweep *sweep = known && !*known ? calloc(1, sizeof *sweep + spans) : NULL;

	if (!sweep)
		return;
	sweep->job = job;
	sweep->module = module;
	*known = (uintptr_t)sweep;
	job_start(&sweep->job);
}

static const struct sweep *finish(const struct hash_map *sweeps, const struct module *module)
{
	struct sweep *sweep = (struct sweep *)hash_map_get(sweeps, (uintptr_t)module);

	if (sweep)
		job_finish(&sweep->job);
	return sweep;
}

static void search_for_calls(struct job *job, size_t piece)
{
	struct sweep *sweep = (struct sweep *)job;
	const struct module *module = sweep->module;
	struct code_view whole = module_text(module, module->text_low + piece * PIECE_BYTES, PIECE_BYTES);

	for (size_t span = piece * PIECE_SPANS; span < (piece + 1) * PIECE_SPANS; span++) {
		struct code_view text =
			module_text(module, module->text_low + span * SPAN_BYTES, SPAN_BYTES + SPAN_OVERLAP);

		sweep->may_have_call[span] = text.size < SPAN_BYTES || arch_find_system_call(text, 0) < text.size;
	}
	/* Little of a large text is read again, and unmapping it here spares the command's exit that time. */
	if (module->text_high - module->text_low > KEPT_BYTES_MAX)
		module_let_go(module, whole.bytes, whole.size);
}

void sweep_for_system_calls(struct module *module)
{
	size_t size = module->text_high - module->text_low, pieces = size / PIECE_BYTES + 1;

	if (size >= SWEPT_AHEAD_MIN)
		start(&call_sweeps, module, (struct job){search_for_calls, pieces}, pieces * PIECE_SPANS);
}

size_t next_system_call(struct module *module, struct code_view text, size_t offset)
{
	const struct sweep *sweep = finish(&call_sweeps, module);

	while (sweep && offset < text.size &&
	       text.address + offset - module->text_low < sweep->job.pieces * PIECE_BYTES) {
		size_t span = (text.address + offset - module->text_low) / SPAN_BYTES;
		size_t end = module->text_low + (span + 1) * SPAN_BYTES - text.address;
		struct code_view part = {text.bytes, MIN(end + SPAN_OVERLAP, text.size), text.address};

		if (sweep->may_have_call[span] && (offset = arch_find_system_call(part, offset)) < part.size)
			return offset;
		offset = end;
	}
	return offset < text.size ? arch_find_system_call(text, offset) : text.size;
}

static void search_for_targets(struct job *job, size_t piece)
{
	(void)piece;
	branch_targets_load(((struct sweep *)job)->module);
}

void sweep_for_branch_targets(struct module *module)
{
	if (ARCH_WINDOWS)
		start(&target_sweeps, module, (struct job){search_for_targets, 1}, 0);
}

void await_branch_targets(struct module *module)
{
	finish(&target_sweeps, module);
}

/* The thread works on copies, since the functions' flags change meanwhile. */
struct function_sweep {
	struct job job;
	struct module *module;
	struct vec copies;
};

static struct hash_map function_sweeps = {.entries.on_heap = true};

static void read_functions(struct job *job, size_t piece)
{
	const struct function_sweep *sweep = (struct function_sweep *)job;
	size_t end = MIN((piece + 1) * PIECE_FUNCTIONS, VEC_COUNT(&sweep->copies, struct function));
	bool has_targets = branch_targets_load(sweep->module);

	for (size_t i = piece * PIECE_FUNCTIONS; i < end; i++) {
		struct function *copy = VEC_AT(&sweep->copies, struct function, i);

		function_flow(sweep->module, copy);
		if (has_targets) {
			copy->entered = function_entered(sweep->module, copy);
			copy->flags |= FUNCTION_ENTERED_KNOWN;
		}
	}
}

void sweep_functions(struct module *module, size_t wanted)
{
	bool pays = ARCH_WINDOWS && wanted >= READ_AHEAD_MIN && wanted >= symbol_count(module) / 8;
	uint64_t *known = pays ? hash_map_put(&function_sweeps, (uintptr_t)module) : NULL;
	struct function_sweep *sweep = known && !*known ? calloc(1, sizeof *sweep) : NULL;

	if (!sweep)
		return;
	*sweep = (struct function_sweep){{read_functions}, module};
	*known = (uintptr_t)sweep;
	/* This also lists them all, so that the thread's look-ups change nothing. */
	EACH_FUNCTION(module, function)
		vec_append(&sweep->copies, function, sizeof *function);
	sweep->job.pieces = VEC_COUNT(&sweep->copies, struct function) / PIECE_FUNCTIONS + 1;
	job_start(&sweep->job);
}

void await_functions(struct module *module)
{
	struct function_sweep *sweep = (struct function_sweep *)hash_map_get(&function_sweeps, (uintptr_t)module);

	if (!sweep)
		return;
	job_finish(&sweep->job);
	VEC_EACH(&sweep->copies, const struct function, copy) {
		struct function *function = function_before(module, function_start(module, copy));

		function->flags |= copy->flags;
		function->entered = copy->entered;
	}
	vec_free(&sweep->copies);
}
