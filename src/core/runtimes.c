#include "core/runtimes.h"

#include "core/functions.h"
#include "core/symbols.h"

/* A longer stretch without unwind tables in a runtime is code that it generated when it was built. */
#define GAP_MAX 16384

#define V8_EXPORT "_ZN2v82V810GetVersionEv"

static const char *const runtime_exports[] = {V8_EXPORT, "JNI_CreateJavaVM"};

struct compiled_code compiled_code;

static bool is_runtime(struct module *module)
{
	for (size_t i = 0; i < COUNT_OF(runtime_exports) && !module->is_offline; i++)
		if (symbol_export(module, runtime_exports[i]))
			return true;
	return false;
}

/* Calls from a range for which there is no room count as missed. */
static void add_range(uintptr_t start, uintptr_t end)
{
	size_t i = 0;

	while (i < compiled_code.count && compiled_code.ranges[i].start != start)
		i++;
	if (i == COMPILED_RANGES_MAX || start == end)
		return;
	if (i == compiled_code.count)
		compiled_code.ranges[i].start = start;
	STORE(compiled_code.ranges[i].size, end - start);
	STORE(compiled_code.count, MAX(compiled_code.count, i + 1));
}

static int add_runtime(struct module *module)
{
	uintptr_t start = 0, end = 0;
	int error = functions_load(module);

	VEC_EACH(&module->functions, struct function, function) {
		if (!function->fde)
			continue;
		if (function_start(module, function) > end + GAP_MAX) {
			add_range(start, end);
			start = function_start(module, function);
		}
		end = MAX(end, function_end(module, function));
	}
	add_range(start, end);
	return error;
}

int runtimes_refresh(void)
{
	static uint64_t searched, noted; /* serials */
	bool found = compiled_code.matters;

	for (struct module *module = modules; module && !found; module = module->next) {
		found = module->serial >= searched && is_runtime(module);
		searched = found ? searched : MAX(searched, module->serial + 1);
	}
	for (struct module *module = modules; module && found; module = module->next) {
		int error = 0;

		if (module->serial < noted || module->is_offline)
			continue;
		if (is_runtime(module))
			error = add_runtime(module);
		else
			add_range(module->low, module->high);
		if (error)
			return error;
		noted = module->serial + 1;
	}
	STORE(compiled_code.matters, found);
	return 0;
}

void runtimes_forget(const struct module *module)
{
	for (size_t i = 0; i < compiled_code.count; i++)
		if (module_holds(module, compiled_code.ranges[i].start))
			STORE(compiled_code.ranges[i].size, 0);
}

bool is_v8_builtin(struct module *module, const struct function *function)
{
	return !function->fde && function->symbol &&
	       starts_with(symbol_get(module, function->symbol).name, "Builtins_") && symbol_export(module, V8_EXPORT);
}

bool is_leak_checker(const struct module *module, const struct function *function)
{
	const char *name = function->symbol ? symbol_get(module, function->symbol).name : "";

	return is_mangled(name) && (strstr(name, "11__sanitizer") || strstr(name, "6__lsan"));
}
