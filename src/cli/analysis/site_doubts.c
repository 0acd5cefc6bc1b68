#include "cli/analysis/site_doubts.h"

#include "cli/analysis/found_site.h"
#include "cli/analysis/site_scope.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/resolve/jit_runtimes.h"
#include "core/resolve/resolve.h"

/* The agent watches this function of the shared unwinders, and of the first other copy that it finds at its start. */
#define SET_PC "_Unwind_SetIP"

/* Such a module has landing pads, and looks for unwind tables, but leaves the choice of a pad to no other module. */
static bool has_own_unwinder(struct module *module)
{
	static const char *const others[] = {SET_PC, "__gxx_personality_v0", "__gcc_personality_v0"};

	if (module_is_system(module) || module->is_own || module_open(module) || !module->file.has_landing_pads ||
	    starts_with(module->name, "libgcc_s.so") || starts_with(module->name, "libunwind.so"))
		return false;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (symbol_is_imported(module, others[i]))
			return false;
	return module_is_static(module) || symbol_is_imported(module, "_dl_find_object") ||
	       symbol_is_imported(module, "dl_iterate_phdr");
}

static bool is_watched(const struct process_modules *process, const struct module *module)
{
	struct match first;

	return !resolve_one("?" SET_PC, &first) && first.module == module &&
	       process_module_index(process, module) < process_modules_initial(process);
}

static bool has_unwatched_unwinder(const struct process_modules *process, uint64_t since)
{
	for (struct module *module = modules; module; module = module->next)
		if (module->serial > since && has_own_unwinder(module) && !is_watched(process, module))
			return true;
	return false;
}

static bool is_under(const struct catalog *catalog, const struct listed_function *function)
{
	return VEC_AT(&catalog->options->specs, struct spec, function->spec)->role == SPEC_UNDER;
}

/* Its exceptions leave the C functions that raise them with no unwinder at all. */
static bool has_ocaml(void)
{
	for (struct module *module = modules; module; module = module->next)
		if (symbol_find(module, "caml_start_program", 0))
			return true;
	return false;
}

/* If an exception leaves a target of --under unseen, later calls seem to be under it. */
static void note_lost_unders(struct catalog *catalog, const struct process_modules *process, const struct vec *sites)
{
	bool is_known = false, loses_all = false, loses_watched = false;
	uint64_t since = OLD_SERIAL; /* older modules have been looked at for the older targets */

	VEC_EACH(sites, const struct found_site, site) {
		if (site->match.exit_need && !match_is_go(&site->match) &&
		    is_under(catalog, &catalog->functions[site->function])) {
			catalog->functions[site->function].returns = RETURNS_AT_EXITS;
			since = 0;
		}
	}
	for (uint32_t i = 0; i < catalog->function_count; i++) {
		const struct listed_function *function = &catalog->functions[i];

		if (!is_under(catalog, function))
			continue;
		if (!is_known) {
			loses_all = has_ocaml();
			loses_watched = has_unwatched_unwinder(process, since);
			is_known = true;
		}
		if (loses_all || (loses_watched && function->returns == RETURNS_AT_EXITS))
			catalog_note_doubt(
				catalog, i,
				"an exception may leave it unseen, and later calls would then count as under it");
	}
}

static void note_ocaml(struct catalog *catalog, const struct vec *sites)
{
	bool has_returns = false;

	VEC_EACH(sites, const struct found_site, site)
		has_returns |= site->kind == SITE_FUNCTION;
	if (!has_returns || !runtime_is_loaded() || !has_ocaml())
		return;
	VEC_EACH(sites, const struct found_site, site)
		STORE(catalog->functions[site->function].is_beside_ocaml, true);
}

static const char *lost_arguments(const struct options *options, const struct found_site *site)
{
	bool reads =
		options->mode == MODE_TRACE || options->filter || options->sum || options->hist || options->by.size;

	return reads && site->match.note ? marker_doubt(&site->match) : NULL;
}

static const char *late_under(const struct catalog *catalog, const struct found_site *site)
{
	return catalog->options->pids.size && is_under(catalog, &catalog->functions[site->function])
		       ? "--under leaves out its calls that began before the attach, if any were open"
		       : NULL;
}

/* musl runs constructors, and so starts the agent, from within these. The row may have no name yet. */
static const char *early_call(const struct runtime *runtime, const struct match *match)
{
	static const char *const names[] = {"_start", "_start_c", "__libc_start_main"};

	if (runtime->libc != LIBC_MUSL || runtime->is_static || !match->symbol)
		return NULL;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcmp(symbol_get(match->named_by, match->symbol).name, names[i]) == 0)
			return "musl calls it before the agent starts, and that call is missing";
	return NULL;
}

void find_site_doubts(struct catalog *catalog, const struct process_modules *process, struct vec *sites, bool is_start)
{
	note_lost_unders(catalog, process, sites);
	note_ocaml(catalog, sites);
	VEC_EACH(sites, struct found_site, site) {
		if (!site->row.doubt)
			site->row.doubt = lost_arguments(catalog->options, site);
		if (!site->row.doubt && is_start)
			site->row.doubt = late_under(catalog, site);
		if (!site->row.doubt)
			site->row.doubt = early_call(&process->runtime, &site->match);
	}
}
