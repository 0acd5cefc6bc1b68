#include "core/resolve/libunwind.h"

#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/module_list.h"
#include "core/modules/symbols.h"

#define LIBUNWIND "libunwind.so.8"
#define ANY_LIBUNWIND "libunwind.so." /* LLVM's is libunwind.so.1 */
#define RAISE "_Unwind_RaiseException"

/* libc opens libgcc_s for backtrace() and cancellation, and nothing is bound to such a copy. */
static bool is_only_opened(const struct module *module)
{
	bool after_libc = false;

	for (const struct module *earlier = modules; earlier != module; earlier = earlier->next) {
		if (dynamic_needs(earlier, module->name))
			return false;
		after_libc |= starts_with(earlier->name, "libc.so.");
	}
	return after_libc;
}

bool throws_through_libunwind(void)
{
	const struct module *unwinder = NULL;
	bool loaded = false, throws = false;

	for (const struct module *module = modules; module; module = module->next)
		loaded |= starts_with(module->name, LIBUNWIND);
	for (struct module *module = modules; loaded && module; module = module->next) {
		if (!unwinder && symbol_export(module, RAISE) &&
		    (starts_with(module->name, LIBUNWIND) || !is_only_opened(module)))
			unwinder = module;
		throws |= symbol_is_imported(module, RAISE);
	}
	return throws && unwinder && starts_with(unwinder->name, LIBUNWIND);
}

/* Without libc's functions for strings, whose calls a probe would count. */
static bool names_libunwind(const char *path)
{
	size_t matched = 0;

	for (; *path && matched < sizeof ANY_LIBUNWIND - 1; path++)
		matched = *path == ANY_LIBUNWIND[matched] ? matched + 1 : 0;
	return matched == sizeof ANY_LIBUNWIND - 1;
}

bool libunwind_is_listed(const struct link_map *first)
{
	while (first && !names_libunwind(first->l_name))
		first = first->l_next;
	return first;
}
