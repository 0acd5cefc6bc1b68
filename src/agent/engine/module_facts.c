/* One answer's. Its arrays follow it. */
#include "agent/engine/module_facts.h"

#include <stdlib.h>

#include "agent/engine/ask.h"
#include "core/go/loaded.h"
#include "core/modules/branch_targets.h" /* provided here */
#include "core/modules/find_functions.h" /* function_block_at() is provided here */
#include "core/modules/module_file.h"	 /* provided here */
#include "core/process/error.h"
#include "core/process/snapshot.h"
#include "core/resolve/blocked_code.h" /* provided here */
#include "core/resolve/pinned_code.h"  /* provided here */

#define BLOCK_FUNCTIONS 32

static struct {
	const struct module *module;
	struct function_block block;
} last_block;

struct module_facts {
	struct module_facts *next;
	struct module_answer counts;
	const struct doubt *doubts;
	const struct excerpt *excerpts;
	const uint8_t *bytes;
};

/* Planning goes through a module in order, and asks about each neighbourhood many times. */
struct function_block function_block_at(const struct module *module, uint32_t offset)
{
	struct function *all = module->functions.data;
	size_t count = VEC_COUNT(&module->functions, struct function), first = 0, end;

	if (last_block.module == module && offset >= last_block.block.low && offset <= last_block.block.last)
		return last_block.block;
	for (size_t blocks = (count + BLOCK_FUNCTIONS - 1) / BLOCK_FUNCTIONS; blocks > 1; blocks -= blocks / 2)
		if (all[first + blocks / 2 * BLOCK_FUNCTIONS].start <= offset)
			first += blocks / 2 * BLOCK_FUNCTIONS;
	end = MIN(first + BLOCK_FUNCTIONS, count);
	last_block.module = module;
	last_block.block = (struct function_block){all + first, all + end, first ? all[first].start : 0,
						   end < count ? all[end].start - 1 : UINT32_MAX};
	return last_block.block;
}

uint16_t function_entered(const struct module *module, const struct function *function)
{
	(void)module;
	return function->entered;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct function *)a)->start, ((const struct function *)b)->start);
}

static void merge_function(void *kept, const void *other, const void *unused)
{
	(void)unused;
	((struct function *)kept)->flags |= ((const struct function *)other)->flags;
	((struct function *)kept)->entered |= ((const struct function *)other)->entered;
}

static struct bytes memory_from(const struct module *module, uint32_t offset)
{
	struct cursor rest = cursor_at(module_memory(module, module->low + offset), module->low + offset);

	return (struct bytes){rest.at, rest.end - rest.at};
}

static bool take_go_table(const struct module *module, const struct module_answer *answer)
{
	struct go_table table;

	if (!answer->go_header || go_table_at(module->low + answer->go_text) ||
	    !go_table_open(memory_from(module, answer->go_header), module->low + answer->go_text, &table))
		return true;
	table.types = module->low + answer->go_types;
	table.types_end = table.types + memory_from(module, answer->go_types).size;
	return go_tables_add(&table);
}

int module_facts_take(struct module *module, struct message *answer, uint32_t *file, bool *is_from)
{
	const struct module_answer *counts = MESSAGE_TAKE(answer, struct module_answer, 1);
	const struct function *functions =
		counts ? MESSAGE_TAKE(answer, struct function, counts->function_count) : NULL;
	struct message rest = *answer;
	struct module_facts *facts;

	if (!functions || !MESSAGE_TAKE(answer, struct doubt, counts->doubt_count) ||
	    !MESSAGE_TAKE(answer, struct excerpt, counts->excerpt_count) ||
	    !message_take(answer, counts->excerpt_bytes, 1))
		return fail(EPROTO, "probe's answer is cut short");
	*file = counts->file;
	*is_from = counts->is_from;
	module->file.eh_frame = module->low + counts->eh_frame - module->bias;
	module->file.eh_frame_size =
		counts->eh_frame_size ? MIN(counts->eh_frame_size, memory_from(module, counts->eh_frame).size) : 0;
	if (!take_go_table(module, counts))
		return out_of_memory();
	if (!counts->excerpt_count)
		return 0;
	rest.left -= answer->left;
	last_block.module = NULL;
	facts = malloc(sizeof *facts + rest.left);
	if (!facts || !vec_append(&module->functions, functions, counts->function_count * sizeof *functions) ||
	    !vec_sort_unique(&module->functions, sizeof *functions, by_start, merge_function, NULL)) {
		free(facts);
		return out_of_memory();
	}
	rest.at = memcpy(facts + 1, rest.at, rest.left);
	*facts = (struct module_facts){module->facts, *counts};
	facts->doubts = MESSAGE_TAKE(&rest, struct doubt, counts->doubt_count);
	facts->excerpts = MESSAGE_TAKE(&rest, struct excerpt, counts->excerpt_count);
	facts->bytes = message_take(&rest, counts->excerpt_bytes, 1);
	module->has_branch_targets = counts->has_branch_targets && (module->has_branch_targets || !module->facts);
	module->file.has_lines = counts->has_lines;
	module->file.names_llvm = counts->has_llvm_lines;
	module->has_functions = true;
	module->facts = facts;
	return 0;
}

void module_close(struct module *module)
{
	for (struct module_facts *facts; (facts = module->facts); free(facts))
		module->facts = facts->next;
	vec_free(&module->functions);
	last_block.module = NULL;
}

static const struct excerpt *excerpt_before(const struct module_facts *facts, uintptr_t offset)
{
	const struct excerpt *first = facts->excerpts;

	for (size_t count = facts->counts.excerpt_count; count > 1; count -= count / 2)
		if (first[count / 2].offset <= offset)
			first += count / 2;
	return first;
}

struct code_view module_text(const struct module *module, uintptr_t address, size_t size)
{
	struct code_view best = {.address = address};

	for (const struct module_facts *facts = module->facts; facts && best.size < size; facts = facts->next) {
		const struct excerpt *excerpt = excerpt_before(facts, address - module->low);
		size_t into = address - module->low - excerpt->offset;

		if (into < excerpt->size && excerpt->size - into > best.size)
			best = (struct code_view){facts->bytes + excerpt->at + into, MIN(size, excerpt->size - into),
						  address};
	}
	return best;
}

void module_excerpts_each(const struct module *module,
			  void (*visit)(const struct module *module, uintptr_t low, uintptr_t high))
{
	for (const struct module_facts *facts = module->facts; facts; facts = facts->next)
		for (const struct excerpt *excerpt = facts->excerpts;
		     excerpt < facts->excerpts + facts->counts.excerpt_count; excerpt++)
			visit(module, module->low + excerpt->offset, module->low + excerpt->offset + excerpt->size);
}

/* A hook keeps its reason longer than the module's facts may last. */
static const char *lasting_reason(const char *why)
{
	static char reasons[8][sizeof((struct doubt *)NULL)->why];
	size_t i = 0;

	while (i < COUNT_OF(reasons) - 1 && reasons[i][0] && strcmp(reasons[i], why) != 0)
		i++;
	return memcpy(reasons[i], why, sizeof reasons[i]);
}

static size_t bytes_before_doubt(const struct module *module, uintptr_t address, size_t span, bool pinned,
				 const char **why)
{
	*why = NULL;
	for (const struct module_facts *facts = module ? module->facts : NULL; facts; facts = facts->next) {
		for (const struct doubt *doubt = facts->doubts; doubt < facts->doubts + facts->counts.doubt_count;
		     doubt++) {
			if (module->low + doubt->offset - address >= span || doubt->pinned != pinned)
				continue;
			span = module->low + doubt->offset - address;
			*why = lasting_reason(doubt->why);
		}
	}
	return span;
}

/* `probe` has had Capstone read all that a site could move. */
size_t arch_confirm_code(struct code_view code, size_t span, const char **why)
{
	return bytes_before_doubt(module_at(code.address), code.address, span, false, why);
}

size_t movable_bytes(struct module *module, uintptr_t address, size_t size, const char **why)
{
	return bytes_before_doubt(module, address, size, true, why);
}

/* Finding them reads the whole module, so `probe` does that only when a plan needs it. */
bool branch_targets_load(struct module *module)
{
	static uint64_t failed_in;
	static const struct module *failed_for;
	uint64_t count = VEC_COUNT(&module->functions, struct function);
	struct module_key key = module_key(module);
	const uint16_t *entered = NULL;
	struct vec starts = {0};
	struct reply reply;

	if (module->has_branch_targets || (failed_in == snapshot_number() && failed_for == module))
		return module->has_branch_targets;
	VEC_EACH(&module->functions, const struct function, function)
		vec_append(&starts, &function->start, sizeof function->start);
	if (!engine_ask(REQUEST_BRANCH_TARGETS,
			(struct request_part[]){{&key, sizeof key}, {&count, sizeof count}, {starts.data, starts.size}},
			3, &reply))
		entered = MESSAGE_TAKE(&reply.message, uint16_t, count);
	for (size_t i = 0; entered && i < count; i++)
		VEC_AT(&module->functions, struct function, i)->entered = entered[i];
	reply_end(&reply);
	vec_free(&starts);
	failed_in = snapshot_number();
	failed_for = module;
	module->has_branch_targets = entered;
	return entered;
}

static bool ask_about_offset(enum request request, const struct module *module, uint32_t offset, bool if_unknown)
{
	struct module_key key = module_key(module);
	struct reply reply;
	int error =
		engine_ask(request, (struct request_part[]){{&key, sizeof key}, {&offset, sizeof offset}}, 2, &reply);
	bool answer = error || !reply.message.left ? if_unknown : *reply.message.at;

	reply_end(&reply);
	return answer;
}

bool is_branch_target(struct module *module, uintptr_t address)
{
	return ask_about_offset(REQUEST_IS_BRANCH_TARGET, module, address - module->low, false);
}

bool may_run_blocked(struct module *module, const struct function *function)
{
	if (!function || !(function->flags & FUNCTION_GO || module_is_system(module) || module_is_allocator(module)))
		return module_is_system(module);
	return ask_about_offset(REQUEST_RUNS_BLOCKED, module, function->start, true);
}
