#include "core/callers.h"

#include "base/util.h"
#include "core/error.h"
#include "core/runtimes.h"

/* An indirect jump may lead to any function of the module. In a larger one, reading them all costs too much. */
#define SEARCH_BYTES_MAX (2 << 20)

/* Those that care which module called them come first. */
enum { LOADER_FUNCTIONS = 4 };
static const char *const known[] = {
	"dlopen",
	"dlmopen",
	"dlsym",
	"dlvsym",
	"libc_dlopen_mode",
	"setjmp",
	"sigsetjmp",
	"vfork",
	"getcontext",
	"swapcontext",
	"mcount",
	"fentry__",
	"dl_mcount_wrapper",
	"dl_mcount_wrapper_check",
	"Unwind_RaiseException",
	"Unwind_Resume",
	"Unwind_Resume_or_Rethrow",
	"Unwind_ForcedUnwind",
	"Unwind_Backtrace",
};

struct search {
	struct module *module;
	struct map seen;
	struct vec pending; /* of addresses that jumps lead to */
	struct vec *guards;
	bool jumps_unknown, failed;
};

static bool is_known(const struct module *module, const struct function *function)
{
	const char *name = function->symbol ? symbol_get(module, function->symbol).name : "";

	name += strspn(name, "_");
	for (size_t i = 0; i < COUNT_OF(known); i++)
		if (*name == *known[i] && strcmp(name, known[i]) == 0)
			return true;
	return false;
}

static void note_jump(void *context, uintptr_t target)
{
	struct search *search = context;

	search->failed |= !vec_append(&search->pending, &target, sizeof target);
}

static void add_guard(struct search *search, struct module *module, struct function *function)
{
	struct match match = match_function(module, function);

	if (match.entry)
		search->failed |= !vec_append(search->guards, &match, sizeof match);
}

static bool is_cold_reader(const struct module *module, uintptr_t target)
{
	struct function *part = function_at(module, target);

	return part && part->flags & FUNCTION_FRAGMENT && function_scan(module, part, NULL, NULL) & FACT_USES_SLOT;
}

/* Returns whether the function or a cold part of it reads its caller. If not, its jumps are to be followed. */
static bool visit(struct search *search, struct function *function)
{
	uint64_t *seen = map_put(&search->seen, function_start(search->module, function));
	size_t pending = search->pending.size;
	bool first = seen && !(*seen)++;
	unsigned facts = function_scan(search->module, function, first ? note_jump : NULL, search);

	search->failed |= !seen;
	for (size_t i = pending / sizeof(uintptr_t); i < VEC_COUNT(&search->pending, uintptr_t); i++)
		if (is_cold_reader(search->module, *VEC_AT(&search->pending, uintptr_t, i)))
			function->flags |= FACT_READS_CALLER;
	if ((facts | function->flags) & FACT_READS_CALLER || is_known(search->module, function)) {
		search->pending.size = pending;
		return true;
	}
	search->jumps_unknown |= facts & FACT_JUMPS_UNKNOWN;
	return false;
}

static void guard_loader_functions(struct search *search)
{
	for (struct module *module = modules; module; module = module->next) {
		for (size_t i = 0; i < LOADER_FUNCTIONS && !module->is_offline; i++) {
			uintptr_t address = symbol_export(module, known[i]);

			if (address && !functions_load(module) && function_at(module, address))
				add_guard(search, module, function_at(module, address));
		}
	}
}

/* Follows the tail calls of the functions visited so far, within their module. */
static bool finish_module(struct search *search)
{
	struct module *module = search->module;
	bool unknown;

	for (size_t i = 0; i < VEC_COUNT(&search->pending, uintptr_t); i++) {
		struct function *function = function_at(module, *VEC_AT(&search->pending, uintptr_t, i));

		if (!function)
			search->jumps_unknown = true;
		else if (visit(search, function))
			add_guard(search, module, function);
	}
	unknown = search->jumps_unknown;
	if (unknown && !module_is_system(module) &&
	    function_end(module, function_before(module, UINTPTR_MAX)) -
			    function_start(module, module->functions.data) <=
		    SEARCH_BYTES_MAX)
		VEC_EACH(&module->functions, struct function, function)
			if (function_scan(module, function, NULL, NULL) & FACT_READS_CALLER)
				add_guard(search, module, function);
	search->pending.size = 0;
	search->jumps_unknown = false;
	return unknown;
}

/* libunwind.so.8 delivers an exception by writing to where the return address lies, and a stub's lies nowhere. */
static const char *refused_everywhere(void)
{
	const struct module *unwinder = NULL;
	bool throws = false;

	for (struct module *module = modules; module; module = module->next)
		throws |= starts_with(module->name, "libunwind.so.8");
	if (!throws)
		return arch_returns_refused();
	throws = false;
	for (struct module *module = modules; module; module = module->next) {
		unwinder = unwinder || !symbol_export(module, "_Unwind_RaiseException") ? unwinder : module;
		throws |= symbol_is_imported(module, "_Unwind_RaiseException");
	}
	if (throws && unwinder && starts_with(unwinder->name, "libunwind.so.8"))
		return "this program throws through libunwind.so.8, which cannot cross a return probe; link libgcc_s "
		       "ahead of it";
	return arch_returns_refused();
}

static void refuse(struct match *match, int error, const char *why)
{
	match->error = error;
	match->refusal = why;
}

int check_returns(struct vec *matches, struct vec *guards)
{
	const char *everywhere = refused_everywhere();
	struct search search = {.guards = guards};
	bool leaves_module = false;

	VEC_EACH(matches, struct match, match) {
		if (match->refusal)
			continue;
		if (search.module && match->module != search.module)
			leaves_module |= finish_module(&search);
		search.module = match->function ? match->module : NULL;
		leaves_module |= !match->function;
		if (everywhere)
			refuse(match, ENOTSUP, everywhere);
		else if (!match->entry && match->function &&
			 match->address - match->inset == function_start(match->module, match->function) &&
			 !(match->function->flags & FUNCTION_FRAGMENT))
			refuse(match, ENOTSUP, "no call leads to it, so it has no return; use an entry probe");
		else if (!match->entry || match->note)
			refuse(match, EINVAL, "a return probe needs a function's entry");
		else if (match->function && is_leak_checker(match->module, match->function))
			refuse(match, ENOTSUP,
			       "a sanitizer may run it on a thread with no TLS of its own; use an entry probe");
		else if (match->function && visit(&search, match->function))
			refuse(match, ENOTSUP,
			       "it reads its caller's address or returns twice, which a return probe would disturb; "
			       "use an entry probe");
	}
	if ((search.module && finish_module(&search)) || leaves_module)
		guard_loader_functions(&search);
	map_free(&search.seen);
	vec_free(&search.pending);
	return search.failed || !matches_sort(guards) ? out_of_memory() : runtimes_refresh();
}
