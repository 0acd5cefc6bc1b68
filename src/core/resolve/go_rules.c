/* A hit keeps every register that may be in use, and needs no stack. So little is left that cannot be probed. */
#include "core/resolve/go_rules.h"

#include "arch/exits.h"
#include "arch/go.h"
#include "base/hash_map.h"
#include "base/util.h"
#include "core/modules/module_file.h"

#define BEFORE_THREAD "Go's runtime runs it before a thread is set up"
#define AROUND_SIGNAL "it starts or ends Go's signal handler, which may interrupt a hit"
#define NOT_CALLED "Go's runtime enters it otherwise than by a call of its first instruction"
#define CALLED_FROM_C "it is assembly that C code calls"
#define KNOWN_BY_PLACE "Go's runtime or a debugger knows it by its instructions"
#define SETS_G "it loads or sets the running goroutine"

/* Of assembly functions, by how their names start. */
static const struct {
	const char *name, *why;
} rules[] = {
	{"runtime.rt0_go", BEFORE_THREAD},
	{"runtime.settls", BEFORE_THREAD},
	{"runtime.sigtramp", AROUND_SIGNAL},
	{"runtime.cgoSigtramp", AROUND_SIGNAL},
	{"runtime.sigreturn", AROUND_SIGNAL},
	{"runtime.asyncPreempt", NOT_CALLED},
	{"runtime.duff", NOT_CALLED},
	{"runtime.goexit", NOT_CALLED},
	{"runtime.systemstack_switch", NOT_CALLED},
	{"runtime.addmoduledata", CALLED_FROM_C},
	{"runtime.racecallback", CALLED_FROM_C},
	{"runtime/cgo.", CALLED_FROM_C},
	{"runtime.abort", KNOWN_BY_PLACE},
	{"runtime.breakpoint", KNOWN_BY_PLACE},
	{"runtime.debugCall", KNOWN_BY_PLACE},
	{"runtime.load_g", SETS_G},
	{"runtime.save_g", SETS_G},
	{"runtime.setg", SETS_G},
	{"syscall.rawVforkSyscall", "it returns twice"},
};

struct module *go_module(void)
{
	struct module *module = modules;

	while (module && !module->go.count)
		module = module->next;
	return module;
}

static const char *refused_by_name(const struct go_function *function)
{
	for (size_t i = 0; function->flags & GO_ASSEMBLY && i < COUNT_OF(rules); i++)
		if (starts_with(function->name, rules[i].name))
			return rules[i].why;
	return NULL;
}

static bool can_be_called_back(const struct module *module)
{
	struct go_function go;

	for (uint32_t i = 0; i < module->go.count; i++)
		if (go_function_get(&module->go, i, &go) && starts_with(go.name, "_cgoexp_"))
			return true;
	return false;
}

bool go_is_system_code(const struct go_function *function)
{
	static const char *const packages[] = {"runtime.", "runtime/", "internal/", "syscall.", "type:", "type."};

	for (size_t i = 0; i < COUNT_OF(packages); i++)
		if (starts_with(function->name, packages[i]))
			return true;
	return false;
}

/* The runtime blocks them in its handler, and around the start of a thread or a program. C code may do so anywhere. */
bool go_may_run_blocked(const struct module *module, const struct function *function)
{
	struct go_function go;

	return !go_function_at(&module->go, function_start(module, function), &go) || go.flags & GO_ASSEMBLY ||
	       go_is_system_code(&go) || can_be_called_back(module);
}

/* By its file's folder, since the name of a file's own function has no package. */
static uint64_t package_of(const struct go_table *table, const struct go_function *function)
{
	const char *path = go_file_name(table, function, go_value_at(table, function, GO_FILE, function->start));

	return hash_bytes(HASH_SEED, path, file_name(path) - path) | 1;
}

/* Go's conventions let a call change any register. So only a package's own assembly can count on more. */
bool go_package_holds_scratch(const struct module *module, const struct go_function *function)
{
	static struct hash_map packages;
	static uint64_t known;
	struct go_function other;
	bool is_known;

	if (!ARCH_PROBES_GO || !(function->flags & GO_ASSEMBLY) || go_is_system_code(function))
		return false;
	is_known = known == module_fingerprint(module);
	if (!is_known)
		hash_map_free(&packages);
	for (uint32_t i = 0; !is_known && i < module->go.count; i++) {
		uint64_t *holds;

		if (!go_function_get(&module->go, i, &other) || !(other.flags & GO_ASSEMBLY) ||
		    !arch_go_holds_scratch(module_text(module, other.start, other.end - other.start)))
			continue;
		holds = hash_map_put(&packages, package_of(&module->go, &other));
		if (!holds)
			return true;
		*holds = true;
	}
	known = module_fingerprint(module);
	return hash_map_get(&packages, package_of(&module->go, function));
}

const char *go_site_refused(const struct module *module, const struct function *function, uintptr_t address)
{
	struct code_view code = function_code(module, function);
	const struct module *first = go_module();
	size_t offset = address - code.address;
	struct go_function go;

	if (!ARCH_PROBES_GO || !go_function_at(&module->go, code.address, &go))
		return "Go's table does not list it";
	if (first && first != module)
		return "it is in a second module of Go code";
	if (refused_by_name(&go))
		return refused_by_name(&go);
	if (go.flags & GO_ASSEMBLY && !strchr(go.name, '.'))
		return "it is assembly outside any package, with a calling convention of its own";
	if (go_package_holds_scratch(module, &go))
		return "its package's assembly keeps values in registers that a hit uses";
	if (offset < arch_go_stack_check(code))
		return "it lies in the function's stack check, which runs again when the stack has grown";
	if (go.flags & GO_ASSEMBLY && offset > arch_go_stack_check(code))
		return "it lies inside a Go assembly function, where any register may be in use";
	return arch_go_splits_sequence(code, offset) ? "it lies among instructions that Go's runtime may start again"
						     : NULL;
}

#define JUMPED_TO_MAX 32
#define LONG_EPILOGUE 5 /* bytes; a shorter one is a pop */

/* A function, and those that it may jump to in place of a return. */
struct chain {
	const struct module *module;
	struct function *functions[JUMPED_TO_MAX];
	size_t count;
	struct vec *exits;
};

static const char *follow_jump(struct chain *chain, uintptr_t target)
{
	struct function *function = function_at(chain->module, target);
	struct go_function go;

	for (size_t i = 0; i < chain->count; i++)
		if (chain->functions[i] == function)
			return NULL;
	if (!function || !go_function_at(&chain->module->go, target, &go) || refused_by_name(&go) ||
	    go_package_holds_scratch(chain->module, &go) || chain->count == JUMPED_TO_MAX)
		return "it jumps to code whose exits cannot be probed";
	chain->functions[chain->count++] = function;
	return NULL;
}

struct table_search {
	const struct module *module;
	struct code_view code;
	uintptr_t wanted;
	bool is_found;
};

static void search_table(void *context, uintptr_t table, bool taken, uintptr_t source)
{
	struct table_search *search = context;
	struct bytes memory = taken ? module_memory(search->module, table) : (struct bytes){0};
	uintptr_t entry = search->code.address;

	(void)source;
	for (size_t at = 0; at + sizeof entry <= memory.size && entry - search->code.address < search->code.size;
	     at += sizeof entry) {
		memcpy(&entry, memory.data + at, sizeof entry);
		entry += search->module->bias;
		search->is_found |= entry == search->wanted;
	}
}

/*
 * A return is one byte long. In a program at a low address, half of the jumps that are punned on it lead nowhere. So
 * unless padding follows, the instruction before it is better, if nothing else leads on to the return.
 */
static size_t step_back(const struct module *module, struct function *function, const struct code_exit *exit)
{
	struct table_search search = {module, function_code(module, function), exit->address - exit->epilogue};
	size_t offset = search.wanted - search.code.address, size;

	if (((const Elf64_Ehdr *)module->file.image.data)->e_type != ET_EXEC ||
	    (exit->address + 1 == function_end(module, function) &&
	     function_dead_after(module, function) >= ARCH_HOP_SIZE - 1))
		return 0;
	size = arch_go_roomier_before(search.code, offset);
	if (!size || arch_branches_to(search.code, offset))
		return 0;
	arch_scan_mentions(search.code, search_table, &search);
	return search.is_found ? 0 : size;
}

/* An epilogue has longer instructions than a return, and the results are in place by then. */
static const char *add_return(struct chain *chain, struct function *function, const struct go_function *go,
			      const struct code_exit *exit)
{
	const struct module *module = chain->module;
	bool is_compiled = !(go->flags & GO_ASSEMBLY), is_long = exit->epilogue >= LONG_EPILOGUE;
	size_t back = ARCH_PROBES_GO && chain->exits && is_compiled && !is_long ? step_back(module, function, exit) : 0;
	uintptr_t address = exit->address - (back || (is_compiled && is_long) ? exit->epilogue : 0);
	int32_t frame_size = go_value_at(&module->go, go, GO_FRAME_SIZE, address);
	struct go_exit site = {address - back, function, frame_size, back};

	if (frame_size < 0 || go_value_at(&module->go, go, GO_FRAME_SIZE, exit->address))
		return "it returns with a stack pointer that Go's table does not explain";
	return !chain->exits || vec_append(chain->exits, &site, sizeof site) ? NULL : EXITS_NO_MEMORY;
}

/* The compiler jumps through a register for a switch, and otherwise only from a wrapper that has no frame. */
static bool may_jump_away(const struct module *module, const struct go_function *go, const struct code_exit *exit)
{
	return go->flags & GO_ASSEMBLY ||
	       (go->is_wrapper && !go_value_at(&module->go, go, GO_FRAME_SIZE, exit->address));
}

static const char *add_exits(struct chain *chain, struct function *function)
{
	const struct module *module = chain->module;
	struct code_view code = function_code(module, function);
	struct vec found = {0};
	struct go_function go;
	const char *why = go_function_at(&module->go, code.address, &go) ? arch_scan_exits(code, 0, &found)
									 : "Go's table does not list it";

	VEC_EACH(&found, const struct code_exit, exit) {
		if (why)
			break;
		if (exit->way == WAY_RETURN)
			why = add_return(chain, function, &go, exit);
		else if (exit->way == WAY_JUMP)
			why = follow_jump(chain, exit->target);
		else if (may_jump_away(module, &go, exit))
			why = "it may leave by a jump through a pointer";
	}
	vec_free(&found);
	return why;
}

const char *go_find_exits(const struct module *module, struct function *function, struct vec *exits)
{
	struct chain chain = {module, {function}, 1, exits};
	const char *why = NULL;

	for (size_t i = 0; !why && i < chain.count; i++)
		why = add_exits(&chain, chain.functions[i]);
	return why;
}
