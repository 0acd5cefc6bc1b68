#include "core/flow/unknown_code.h"

#include "arch/exits.h"
#include "core/modules/dynamic.h"

#define CODE_BYTES_MAX (8 << 20) /* reading takes 20 ms a megabyte */

/* In unknown_code.targets. Any other value is the start of the one function that jumps there. */
enum { REFERRED_TO = 1, STARTS_FUNCTION };

struct search {
	struct module *module;
	bool failed;
};

bool is_unknown_code(const struct module *module, uintptr_t address)
{
	const struct function *function = function_at(module, address);

	return !function || (has_guessed_end(function) && address != function_start(module, function));
}

/* A segment of code may hold constants too, which only the sections tell apart. */
static uintptr_t code_start(const struct module *module)
{
	return module->file.code_high ? module->bias + module->file.code_low : module->text_low;
}

static uintptr_t code_end(const struct module *module)
{
	return module->file.code_high ? module->bias + module->file.code_high : module->text_high;
}

struct code_view code_up_to_next_function(const struct module *module, uintptr_t address)
{
	const struct function *next = function_from(module, address + 1);
	uintptr_t end = next ? function_start(module, next) : code_end(module);

	return module_text(module, address, end > address ? end - address : 0);
}

/* Returns where the target's value is kept, or NULL if it is no unknown code. */
static uint64_t *add_reference(struct search *search, struct reference reference)
{
	struct module *module = search->module;
	uint64_t *value;

	if (reference.target < code_start(module) || reference.target >= code_end(module) ||
	    !is_unknown_code(module, reference.target))
		return NULL;
	value = hash_map_put(&module->unknown_code.targets, reference.target);
	search->failed |= !value || !vec_append(&module->unknown_code.references, &reference, sizeof reference);
	if (value && !*value)
		*value = REFERRED_TO;
	return value;
}

static void note_pointer(void *context, uintptr_t word, uintptr_t target)
{
	(void)word;
	add_reference(context, (struct reference){target});
}

/* A cold part or a label has only one function that jumps to it, and none that calls it. */
static void note_mention(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct search *search = context;
	const struct module *module = search->module;
	struct flow_step step;
	bool calls = !taken && arch_flow_step(module_text(module, source, SIZE_MAX), 0, &step) && step.calls;
	uint64_t *value = add_reference(search, (struct reference){target, taken || calls ? 0 : source});

	if (value && calls) {
		*value = STARTS_FUNCTION;
	} else if (value && !taken && !is_unknown_code(module, source)) {
		uintptr_t jumper = function_start(module, function_at(module, source));

		*value = *value == REFERRED_TO || *value == jumper ? jumper : STARTS_FUNCTION;
	}
}

bool unknown_code_load(struct module *module)
{
	struct search search = {module};

	if (module->unknown_code.is_loaded || code_end(module) - code_start(module) > CODE_BYTES_MAX)
		return module->unknown_code.is_loaded;
	module->unknown_code.references.size = 0;
	dynamic_pointers(module, note_pointer, &search);
	arch_scan_mentions(code_up_to_next_function(module, code_start(module)), note_mention, &search);
	for (struct function *function = function_from(module, code_start(module) + 1); function;
	     function = function_next(module, function))
		arch_scan_mentions(code_up_to_next_function(module, function_start(module, function)), note_mention,
				   &search);
	module->unknown_code.is_loaded = !search.failed;
	return !search.failed;
}

bool is_referred_to(const struct module *module, uintptr_t address)
{
	return hash_map_get(&module->unknown_code.targets, address);
}

bool starts_unknown_function(const struct module *module, uintptr_t address)
{
	return hash_map_get(&module->unknown_code.targets, address) == STARTS_FUNCTION;
}
