#include "source/go/vanishing.h"

#include "base/hash_map.h"
#include "base/util.h"
#include "core/modules/module_file.h"
#include "source/go/copies.h"

#define VANISHING_BYTES_MAX 256

struct call_scan {
	const struct go_table *table;
	struct go_function caller;
	struct hash_map *called; /* or NULL */
	bool calls;		 /* other than to panic or to grow its stack */
};

static void note_call(void *context, uintptr_t target, bool taken, uintptr_t source)
{
	struct call_scan *scan = context;
	struct go_function callee;
	uint64_t *place;

	(void)source;
	if (taken || (target >= scan->caller.start && target < scan->caller.end))
		return;
	if (scan->called && (place = hash_map_put(scan->called, target)))
		*place = true;
	else if (!scan->called && go_function_at(scan->table, target, &callee))
		scan->calls |=
			!starts_with(callee.name, "runtime.panic") && !starts_with(callee.name, "runtime.morestack");
}

static void scan_calls(const struct module *module, struct call_scan *scan)
{
	arch_scan_mentions(module_text(module, scan->caller.start, scan->caller.end - scan->caller.start), note_call,
			   scan);
}

/* With inlining turned off, every function counts as called. */
static bool is_called_directly(const struct module *module, uintptr_t address)
{
	static struct hash_map called;
	static const struct module *known;
	static bool has_inlined;
	struct call_scan scan = {&module->go, .called = &called};

	if (known != module) {
		hash_map_free(&called);
		has_inlined = go_has_inlined(module);
	}
	for (uint32_t i = 0; known != module && has_inlined && i < module->go.count; i++)
		if (go_function_get(&module->go, i, &scan.caller))
			scan_calls(module, &scan);
	known = module;
	return !has_inlined || hash_map_get(&called, address);
}

/* Only the runtime calls a package's initializers, and the functions that compare and hash a type's values. */
static bool source_can_call(const char *name)
{
	const char *in_package = strchr(strrchr(name, '/') ?: name, '.') ?: "";
	const char *number = starts_with(in_package, ".init.") ? in_package + strlen(".init.") : NULL;

	return !starts_with(name, "type:") && !starts_with(name, "type..") && strcmp(in_package, ".init") != 0 &&
	       (!number || number[strspn(number, "0123456789")]);
}

bool go_copies_may_have_vanished(const struct module *module, const struct function *function)
{
	struct call_scan scan = {&module->go};

	if (!go_function_at(&module->go, function_start(module, function), &scan.caller) ||
	    scan.caller.flags & GO_ASSEMBLY || scan.caller.is_wrapper || !source_can_call(scan.caller.name) ||
	    scan.caller.end - scan.caller.start > VANISHING_BYTES_MAX)
		return false;
	scan_calls(module, &scan);
	return !scan.calls && !is_called_directly(module, scan.caller.start);
}
