#include "core/resolve/jit_runtimes.h"

#include "base/util.h"
#include "core/modules/demangle.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/process/error.h"

/* A longer stretch without unwind tables in a runtime is code that it generated when it was built. */
#define GAP_MAX 16384

/* One this long gives a runtime away, such as V8 or GHC's. A codec's assembly may too, which only slows its probes. */
#define TELLING_GAP (512 << 10)

#define OCAML_GROWS "caml_call_realloc_stack"
#define V8_EXPORT "_ZN2v82V810GetVersionEv"

static const char *const runtime_symbols[] = {
	V8_EXPORT,	 "JNI_CreateJavaVM",   "coreclr_initialize",
	"mono_jit_init", "caml_start_program", "caml_plugin_header",
};

static bool is_runtime_symbol(struct symbol symbol)
{
	for (size_t i = 0; i < COUNT_OF(runtime_symbols); i++)
		if (*symbol.name == *runtime_symbols[i] && strcmp(symbol.name, runtime_symbols[i]) == 0)
			return symbol.elf->st_shndx != SHN_UNDEF;
	return false;
}

static bool has_generated_stretch(struct module *module)
{
	bool may_have = module->text_high - module->text_low > TELLING_GAP && !module->go.count && !module->go_fault;
	size_t count = 0;
	uintptr_t header = may_have ? module_unwind_header(module, &count) : 0;

	for (size_t i = 0; i + 1 < count; i++) {
		uintptr_t at = eh_frame_start(header, i), size = eh_frame_start(header, i + 1) - at;
		struct fde fde;

		if (size > TELLING_GAP && module_text(module, at, size).size == size &&
		    function_fde(module, eh_frame_entry(header, i) - module->low, &fde) &&
		    fde.size < size - TELLING_GAP)
			return true;
	}
	return false;
}

/* A module that embeds a runtime need not export it. Its local symbols and its tables are there once a probe may lie in
 * it. */
bool is_runtime(struct module *module)
{
	for (size_t i = 0; !module->runtime_searched && !module->is_runtime && i < COUNT_OF(runtime_symbols); i++)
		module->is_runtime = symbol_find_export(module, runtime_symbols[i], 0);
	while (!module->is_runtime && module->runtime_searched + 1 < symbol_count(module))
		module->is_runtime = is_runtime_symbol(symbol_get(module, ++module->runtime_searched));
	if (!module->is_runtime && module->opened && !module->was_searched_for_stretch) {
		module->was_searched_for_stretch = true;
		module->is_runtime = has_generated_stretch(module);
	}
	return module->is_runtime;
}

/* OCaml's code has unwind tables. Each unit of it, and the runtime's assembly, lies between a pair of symbols. */
struct unit_edge {
	uintptr_t address;
	int change; /* in how many units are open */
};

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct unit_edge *)a)->address, ((const struct unit_edge *)b)->address);
}

static bool find_unit_edges(const struct module *module, struct vec *edges)
{
	for (uint32_t number = 1; number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);
		const char *last =
			*symbol.name == 'c' && starts_with(symbol.name, "caml") ? strstr(symbol.name, "code_") : NULL;
		struct unit_edge edge = {module->bias + symbol.elf->st_value};

		for (; last && !edge.change; last = strstr(last + 1, "code_"))
			edge.change = (strcmp(last, "code_begin") == 0) - (strcmp(last, "code_end") == 0);
		if (edge.change && symbol.elf->st_shndx != SHN_UNDEF && !vec_append(edges, &edge, sizeof edge))
			return false;
	}
	return vec_sort(edges, sizeof(struct unit_edge), by_address);
}

/* The unwind table spares listing the functions. */
static int visit_runtime(struct module *module, range_visitor *visit, void *context)
{
	uintptr_t start = 0, end = 0;
	struct vec edges = {0};
	size_t passed = 0, count = 0;
	int open_units = 0, error = module_open(module);
	uintptr_t header = error ? 0 : module_unwind_header(module, &count);

	if (!error && !find_unit_edges(module, &edges))
		error = out_of_memory();
	for (size_t i = 0; !error && i < count; i++) {
		uintptr_t at = eh_frame_start(header, i);
		size_t passed_before = passed, size;
		struct fde fde;

		while (passed < VEC_COUNT(&edges, struct unit_edge) &&
		       VEC_AT(&edges, struct unit_edge, passed)->address <= at)
			open_units += VEC_AT(&edges, struct unit_edge, passed++)->change;
		if (end && (passed != passed_before || at > end + GAP_MAX)) {
			visit(module, start, end, context);
			end = 0;
		}
		size = function_fde(module, eh_frame_entry(header, i) - module->low, &fde) && fde.start == at
			       ? module_text(module, at, fde.size).size
			       : 0;
		if (!size || open_units > 0)
			continue;
		start = end ? start : at;
		end = MAX(end, at + size);
	}
	if (end)
		visit(module, start, end, context);
	vec_free(&edges);
	return error;
}

bool runtime_is_loaded(void)
{
	for (struct module *module = modules; module; module = module->next)
		if (!module->is_offline && is_runtime(module))
			return true;
	return false;
}

int compiled_ranges(struct module *module, range_visitor *visit, void *context)
{
	if (module->is_offline)
		return 0;
	if (is_runtime(module))
		return visit_runtime(module, visit, context);
	visit(module, module->low, module->high, context);
	return 0;
}

/* Of the module that was asked about last. */
static struct {
	const struct module *module;
	uint64_t serial;
	struct vec edges;
	bool moves_stacks;
} ocaml;

/* A program that is linked statically exports nothing, but then its functions have their names. */
static bool may_be_ocaml(struct module *module, const struct function *function)
{
	if (function->symbol)
		return starts_with(symbol_get(module, function->symbol).name, "caml") && is_runtime(module);
	return symbol_export(module, "caml_start_program") || symbol_export(module, "caml_plugin_header");
}

bool is_ocaml_function(struct module *module, const struct function *function)
{
	int open_units = 0;

	if (!may_be_ocaml(module, function))
		return false;
	if (ocaml.module != module || ocaml.serial != module->serial) {
		ocaml.edges.size = 0;
		ocaml.module = find_unit_edges(module, &ocaml.edges) ? module : NULL;
		ocaml.serial = module->serial;
		ocaml.moves_stacks = symbol_find(module, OCAML_GROWS, 0) || symbol_is_imported(module, OCAML_GROWS);
	}
	VEC_EACH(&ocaml.edges, const struct unit_edge, edge)
		open_units += edge->address <= function_start(module, function) ? edge->change : 0;
	return open_units > 0;
}

bool is_on_ocaml_fiber(struct module *module, const struct function *function)
{
	return is_ocaml_function(module, function) && ocaml.moves_stacks;
}

bool is_v8_builtin(struct module *module, const struct function *function)
{
	return !function->fde && function->symbol &&
	       starts_with(symbol_get(module, function->symbol).name, "Builtins_") && is_runtime(module);
}

bool is_leak_checker(const struct module *module, const struct function *function)
{
	const char *name = function->symbol ? symbol_get(module, function->symbol).name : "";

	return is_mangled(name) && (strstr(name, "11__sanitizer") || strstr(name, "6__lsan"));
}

bool is_sanitizers_own(const struct module *module, const struct function *function)
{
	const char *name = function->symbol ? symbol_get(module, function->symbol).name : "";

	return is_leak_checker(module, function) || starts_with(name, "__sanitizer_") ||
	       (starts_with(name, "__") && strstr(name, "san_"));
}
