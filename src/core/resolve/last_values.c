#include "core/resolve/last_values.h"

#include "arch/keeper.h"
#include "base/libc_names.h"
#include "base/target_syntax.h"
#include "base/util.h"
#include "core/flow/never_returns.h"
#include "core/modules/dynamic.h"
#include "core/modules/find_functions.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"

#define CALLS_DEEP_MAX 4
#define STEPS_MAX 20000
#define STUB_BYTES 32

/* Of libc's functions. All of libm's are taken to. */
static const char *const return_floats[] = {
	"strto[df]*", "atof", "?rand48", "difftime", "copysign*", "frexp*", "ldexp*", "modf*", "scalbn*", NULL,
};

struct search {
	uint32_t reg;
	unsigned depth, steps;
	bool reads_argument;
};

/* A place still to be read, and the enum last_value that the register has there. */
struct path {
	uintptr_t address;
	unsigned kind;
};

static unsigned follow(struct search *search, uintptr_t address, unsigned kind);

static bool is_float(const struct search *search)
{
	return search->reg & arch_result_registers.floats;
}

/* It is most likely the replaced function, which hands back what it is given. */
static unsigned after_unknown_call(const struct search *search, unsigned kind)
{
	if (kind == LAST_RUBBISH || (kind == LAST_MEANT && is_float(search) && search->reads_argument))
		return kind;
	return LAST_USED;
}

/* Programs often ignore an integer that libc returns, and hardly ever a float. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as CALLS_DEEP_MAX */
static unsigned after_import(struct search *search, const char *name, unsigned kind)
{
	bool is_first = search->reg & arch_result_registers.firsts;

	if (name_never_returns(name))
		return 0;
	for (struct module *module = modules; module; module = module->next) {
		uintptr_t address = symbol_export(module, name);

		if (!address)
			continue;
		if (starts_with(module->name, "libm.so") ||
		    (module_is_system(module) && matches_any_glob(name, return_floats)))
			return is_first && is_float(search) ? LAST_MEANT : LAST_RUBBISH;
		/* musl has its libm inside. */
		if (!module_is_system(module) || (names_musl(module->name) && is_first && is_float(search)))
			return follow(search, address, kind);
		break;
	}
	return is_first && !is_float(search) ? LAST_USED : LAST_RUBBISH;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static unsigned after_call(struct search *search, const struct module *module, uintptr_t callee, unsigned kind)
{
	uintptr_t slot = arch_import_slot(module_text(module, callee, STUB_BYTES));
	const char *name = slot ? dynamic_import_at(module, slot) : NULL;

	return name ? after_import(search, name, kind) : follow(search, callee, kind);
}

static unsigned after_instruction(struct search *search, const struct step *step, unsigned kind)
{
	if (step->reads & search->reg) {
		search->reads_argument |= kind == LAST_UNTOUCHED;
		kind = kind == LAST_MEANT ? LAST_USED : kind;
	}
	if (step->sets & search->reg)
		return LAST_MEANT;
	return step->writes & search->reg ? LAST_USED : kind;
}

static void add_paths(struct vec *paths, uintptr_t address, unsigned kinds)
{
	for (unsigned kind = LAST_UNTOUCHED; kind <= kinds; kind <<= 1)
		if (kinds & kind)
			vec_append(paths, &(struct path){address, kind}, sizeof(struct path));
}

/* Reads one instruction. Returns what the function may return with from there. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static unsigned take_step(struct search *search, const struct module *module, struct code_view code, struct path path,
			  struct vec *paths)
{
	unsigned kinds, returned = 0;
	struct step step;

	if (!arch_read_step(code, path.address - code.address, &step))
		return 0;
	kinds = after_instruction(search, &step, path.kind);
	if (step.flow == STEP_RETURN)
		returned = kinds;
	else if (step.flow == STEP_JUMP_INDIRECT)
		returned = after_unknown_call(search, kinds);
	else if (step.flow == STEP_JUMP && step.target - code.address < code.size)
		add_paths(paths, step.target, kinds);
	else if (step.flow == STEP_JUMP)
		returned = after_call(search, module, step.target, kinds);
	else if (step.flow == STEP_CALL)
		kinds = after_call(search, module, step.target, kinds);
	else if (step.flow == STEP_UNKNOWN)
		kinds = after_unknown_call(search, kinds);
	if (step.falls_through)
		add_paths(paths, path.address + step.length, kinds);
	return returned;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static unsigned follow(struct search *search, uintptr_t address, unsigned kind)
{
	struct module *module = module_at(address);
	const struct function *function = module && !functions_load(module) ? function_at(module, address) : NULL;
	struct hash_map seen = {0};
	struct vec paths = {0};
	unsigned returned = 0;

	if (!function || search->depth == CALLS_DEEP_MAX)
		return search->depth ? LAST_USED : LAST_MEANT;
	search->depth++;
	add_paths(&paths, address, kind);
	for (size_t i = 0; i < VEC_COUNT(&paths, struct path) && search->steps < STEPS_MAX; i++) {
		struct path path = *VEC_AT(&paths, struct path, i);
		uint64_t *kinds_seen = hash_map_put(&seen, path.address);

		if (!kinds_seen || *kinds_seen & path.kind)
			continue;
		*kinds_seen |= path.kind;
		search->steps++;
		returned |= take_step(search, module, function_code(module, function), path, &paths);
	}
	search->depth--;
	hash_map_free(&seen);
	vec_free(&paths);
	return search->steps < STEPS_MAX ? returned : returned | LAST_USED;
}

struct last_values last_values(uintptr_t function, uint32_t reg)
{
	struct search search = {reg};
	unsigned kinds = follow(&search, function, LAST_UNTOUCHED);

	return (struct last_values){kinds, search.reads_argument};
}
