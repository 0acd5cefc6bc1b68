#include "cli/analysis/allocator_sites.h"

#include "cli/analysis/found_site.h"
#include "cli/analysis/source_sites.h"
#include "core/modules/demangle.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/resolve/resolve.h"

/* The loader's own allocator serves only until libc's is ready. */
static bool defines(struct module *module, const char *name)
{
	if ((module_is_system(module) && module != module_libc()) || module_open(module))
		return false;
	for (uint32_t number = 0; (number = symbol_find(module, name, number));)
		if (symbol_is_function(module, symbol_get(module, number)))
			return true;
	return false;
}

/* Nearly every unit of C++ has inlined some operator new, and a copy that allocates calls a function that we see. */
static int resolve_by_symbol(const struct target *target, uint64_t since, struct vec *sites)
{
	struct vec matches = {0};
	int error = resolve_target(target, since, &matches, &(bool){false});

	VEC_EACH(&matches, const struct match, match)
		if (!error && !vec_append(sites, &(struct found_site){*match}, sizeof(struct found_site)))
			error = out_of_memory();
	vec_free(&matches);
	return error;
}

int resolve_allocator(const struct target *target, uint64_t since, struct vec *sites)
{
	struct target in_module = *target;
	int error = 0;

	for (struct module *module = modules; module && !error; module = module->next) {
		if (module->serial <= since || !target_covers(target, module) || !defines(module, target->name.text))
			continue;
		in_module.module = (struct pattern){module->path};
		error = is_mangled(target->name.text) ? resolve_by_symbol(&in_module, since, sites)
						      : resolve_by_source(&in_module, since, sites, &(bool){false});
	}
	return error;
}
