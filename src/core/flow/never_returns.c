#include "core/flow/never_returns.h"

#include "base/target_syntax.h"
#include "core/modules/dynamic.h"
#include "core/modules/functions.h"
#include "core/modules/symbols.h"

#define STUB_BYTES 32

static const char *const patterns[] = {
	"abort",	  "exit",	   "_[Ee]xit",	     "quick_exit",     "pthread_exit", "thrd_exit",
	"__assert*_fail", "__*chk_fail",   "__fortify_fail", "longjmp",	       "_longjmp",     "siglongjmp",
	"__longjmp_chk",  "__cxa_*throw*", "_Unwind_Resume", "_ZSt*__throw_*", NULL,
};

bool name_never_returns(const char *name)
{
	return matches_any_glob(name, patterns);
}

bool call_never_returns(const struct module *module, const struct flow_step *call)
{
	const struct function *callee = function_at(module, call->target);
	uintptr_t slot = call->target ? arch_import_slot(module_text(module, call->target, STUB_BYTES)) : call->word;
	const char *name = slot ? dynamic_import_at(module, slot) : NULL;

	if (callee && callee->symbol && call->target == function_start(module, callee))
		name = symbol_get(module, callee->symbol).name;
	return name && name_never_returns(name);
}
