#include "core/patch/forget_module.h"

#include "core/hit/site_table.h"
#include "core/modules/execute_only.h"
#include "core/patch/commit.h"
#include "core/patch/hop_allocator.h"
#include "core/patch/site.h"
#include "core/unwind/made_code.h"

struct module_visit {
	const struct module *module;
	bool reloaded, hooked;
};

static void check_present(struct site *site, void *context)
{
	struct module_visit *visit = context;

	if (!module_holds(visit->module, site->hot.address) || module_at(site->hot.address) != visit->module)
		return;
	visit->hooked |= site->hooks || site->patch.length;
	if (site->patch.length)
		visit->reloaded |= memcmp((void *)site->hot.address, site->patch.original, site->patch.length) == 0;
}

bool patches_present(const struct module *module)
{
	struct module_visit visit = {module, false};

	if (module->has_functions) {
		execute_only_open();
		sites_each(check_present, &visit);
	}
	/* With no file held open its inode number proves nothing, so it is kept only while it is needed. */
	return !visit.reloaded && (visit.hooked || !module->file_fault);
}

/* Detours stay, for the same code at the same address. Hops in the module's padding went with it. */
static void forget_in_module(struct site *site, void *context)
{
	const struct module *module = ((struct module_visit *)context)->module;

	if (!module_holds(module, site->hot.address))
		return;
	patch_forget(site);
	site->trapped = false;
	site->resumed_at = 0;
	for (struct detour **link = &site->detours; *link;) {
		if ((*link)->is_hop && module_holds(module, (*link)->code)) {
			made_code_remove((*link)->code);
			site_drop_detour(link);
		} else {
			link = &(*link)->next;
		}
	}
}

void patches_forget(const struct module *module)
{
	if (!module->has_functions)
		return;
	sites_each(forget_in_module, &(struct module_visit){module, false});
	claims_forget(module->low, module->high);
}
