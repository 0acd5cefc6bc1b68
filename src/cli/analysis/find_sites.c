#include "cli/analysis/find_sites.h"

#include <stdarg.h>
#include <stdio.h>

#include "cli/analysis/aliases.h"
#include "cli/analysis/allocator_sites.h"
#include "cli/analysis/clone_sites.h"
#include "cli/analysis/found_site.h"
#include "cli/analysis/go_sites.h"
#include "cli/analysis/late_names.h"
#include "cli/analysis/listing.h"
#include "cli/analysis/own_system_calls.h"
#include "cli/analysis/site_doubts.h"
#include "cli/analysis/site_questions.h"
#include "cli/analysis/site_returns.h"
#include "cli/analysis/source_sites.h"
#include "cli/common/sweeps.h"
#include "compile/compile.h"
#include "core/modules/branch_targets.h"
#include "core/resolve/exit_assists.h"
#include "core/resolve/resolve.h"
#include "source/libc_scope.h"

#define HASHED_NAMES_MAX (256 << 10) /* bytes */
#define LARGE_TEXT_BYTES (4 << 20)
#define SUGGESTED_MAX 16 /* targets; each takes a pass over all symbols */

struct search {
	struct catalog *catalog;
	struct process_modules *process;
	struct findings *findings;
	bool is_start;
	size_t initial; /* modules */
};

static const struct spec *spec_at(const struct search *search, size_t index)
{
	return VEC_AT(&search->catalog->options->specs, struct spec, index);
}

static void PRINTF_LIKE(2) note_fatal(const struct search *search, const char *format, ...)
{
	char why[sizeof search->findings->fatal];
	va_list args;

	va_start(args, format);
	vsnprintf(why, sizeof why, format, args);
	va_end(args);
	if (search->is_start && !search->findings->fatal[0])
		memcpy(search->findings->fatal, why, sizeof why);
	if (!search->catalog->refusal)
		STORE(search->catalog->refusal, catalog_string(search->catalog, why));
}

static bool add_site(struct findings *findings, struct found_site site)
{
	return vec_append(&findings->sites, &site, sizeof site) || complain("out of memory");
}

/* In a static program, `libc:*` means the functions that libc's headers declare. */
static void keep_to_libc(const struct target *target, struct vec *sites, size_t kept)
{
	for (size_t i = kept; i < VEC_COUNT(sites, struct found_site); i++) {
		const struct found_site *site = VEC_AT(sites, struct found_site, i);
		const struct module *module = site->match.named_by;
		bool lasting;

		if (!module || !module_is_static(module) || !target_means_libc_in(target, module) ||
		    libc_declares(match_name(&site->match, &lasting)))
			*VEC_AT(sites, struct found_site, kept++) = *site;
	}
	sites->size = kept * sizeof(struct found_site);
}

static bool resolve_each(const struct search *search, uint64_t since)
{
	uint8_t *bound = search->findings->bound.data;
	struct vec *sites = &search->findings->sites;

	for (size_t i = 0; i < options_spec_count(search->catalog->options); i++) {
		size_t first = VEC_COUNT(sites, struct found_site);
		const struct spec *spec = spec_at(search, i);
		bool binds = bound[i];

		if (spec->is_implied)
			STORE(search->catalog->targets[i].matched, true);
		if (spec->is_implied ? resolve_allocator(&spec->target, since, sites)
				     : resolve_by_source(&spec->target, since, sites, &binds))
			return complain("%s", probe_last_error());
		bound[i] = binds;
		if (target_is_glob(&spec->target))
			keep_to_libc(&spec->target, sites, first);
		for (; first < VEC_COUNT(sites, struct found_site); first++)
			VEC_AT(sites, struct found_site, first)->spec = i;
	}
	return true;
}

/* An exit may lead to an IFUNC. To learn of that only after reading a large module would mean starting again. */
static bool lacks_choices(const struct search *search)
{
	process_modules_link(search->process, search->initial, 0);
	VEC_EACH(&search->catalog->options->specs, const struct spec, spec)
		for (struct module *module = modules; module && spec->target.name.is_glob; module = module->next)
			if (module->text_high - module->text_low > LARGE_TEXT_BYTES &&
			    target_covers(&spec->target, module))
				process_modules_want_imports(module);
	return search->process->unknown_choices.size;
}

/* A plain name is looked for among the libraries that dlopen() has loaded just as if we had seen them come. */
static bool resolve_all(const struct search *search)
{
	size_t count = process_module_count(search->process);

	if (search->is_start) {
		process_modules_link(search->process, search->initial, 0);
		if (!resolve_each(search, 0))
			return false;
	}
	process_modules_link(search->process, count, search->is_start ? search->initial : 0);
	return (search->is_start && count == search->initial) || resolve_each(search, OLD_SERIAL);
}

/* A build id leaves out the symbols, so two builds with the same one may still differ in their names. */
static uint64_t build_of(const struct module *module)
{
	static struct hash_map known;
	const struct symbol_table *names = &module->tables[LOCAL];
	uint64_t build = hash_map_get(&known, (uintptr_t)module), *kept;

	if (!build) {
		build = hash_long(module_fingerprint(module) + names->strings_size, names->strings,
				  MIN(names->strings_size, HASHED_NAMES_MAX)) |
			1;
		kept = hash_map_put(&known, (uintptr_t)module);
		if (kept)
			*kept = build;
	}
	return hash_bytes(hash_bytes(build, module->path, strlen(module->path)), module->name, strlen(module->name));
}

/* Planning will ask for the branch targets unless the process has other threads, as it has none at its very start. */
static void sweep_ahead(const struct search *search)
{
	const struct vec *sites = &search->findings->sites;
	const struct module *last = NULL;
	size_t count = 0;

	VEC_EACH(sites, const struct found_site, site) {
		struct module *module = site->match.function ? site->match.module : NULL;

		count = module == last ? count + 1 : 1;
		last = module;
		if (!module || !search->is_start || search->catalog->options->pids.size)
			continue;
		if (count == 1 &&
		    !is_too_large_to_search(module, site->match.address, VEC_COUNT(sites, struct found_site)))
			sweep_for_branch_targets(module);
		sweep_functions(module, count);
	}
}

/* Keeps the sites that the catalog takes. */
static bool admit(const struct search *search)
{
	struct vec *sites = &search->findings->sites;
	const struct module *module = NULL;
	uint64_t build = 0;
	size_t kept = 0;

	VEC_EACH(sites, struct found_site, site) {
		int function;

		if (site->match.module != module)
			build = build_of(module = site->match.module);
		site->function = function = admit_site(search->catalog, site, build);
		if (function >= 0 && site->is_named_late && !late_names_add(search->catalog, site))
			return false;
		if (site->match.module->go.count)
			STORE(search->catalog->has_go_sites, true);
		if (function >= 0)
			*VEC_AT(sites, struct found_site, kept++) = *site;
	}
	sites->size = kept * sizeof(struct found_site);
	return true;
}

/* Of several programs, the latest tells why nothing matched. But a stripped one, such as a shell, has less to tell. */
static void note_unmatched(struct catalog *catalog, size_t spec)
{
	bool has_names = modules && modules->tables[LOCAL].count;

	if (has_names || !LOAD(catalog->targets[spec].has_met_names))
		catalog_note_fault(catalog, spec, probe_last_error());
	if (has_names)
		STORE(catalog->targets[spec].has_met_names, true);
}

static void explain_unmatched(const struct search *search)
{
	size_t count = options_spec_count(search->catalog->options), unmatched = 0;

	for (size_t i = 0; i < count; i++) {
		const struct target *target = &spec_at(search, i)->target;
		bool may_come = !((uint8_t *)search->findings->bound.data)[i] && target_may_match_later(target);

		search->findings->watch_loader |= may_come;
		if (!search->is_start || search->catalog->targets[i].matched)
			continue;
		fail_no_source_match(target, unmatched++ < SUGGESTED_MAX);
		note_unmatched(search->catalog, i);
		/* With no module named, the target may be meant for a program that this one starts. */
		if (!may_come && target->module.text &&
		    (spec_at(search, i)->role != SPEC_TARGET || count == 1 || spec_at(search, 1)->role != SPEC_TARGET))
			note_fatal(search, "%s", probe_last_error());
	}
}

/* A function that has no symbol is found by its unwind table, and musl has none. */
static void explain_partial(const struct search *search)
{
	if (search->process->runtime.libc != LIBC_MUSL)
		return;
	VEC_EACH(&search->findings->sites, const struct found_site, site) {
		const struct module *module = site->match.module;
		struct pattern name = spec_at(search, site->spec)->target.name;

		if (name.is_glob && (strcmp(name.text, "*") == 0 || starts_with(name.text, "0x")) &&
		    !site->match.note && !search->catalog->targets[site->spec].is_partial &&
		    !module->tables[LOCAL].count && (module_is_static(module) || module_is_system(module)))
			catalog_note_partial(search->catalog, site->spec,
					     "some matches were left out: musl is stripped, and its own functions have "
					     "no unwind tables");
	}
}

static bool has_site_in(const struct vec *sites, size_t spec, const struct module *module)
{
	VEC_EACH(sites, const struct found_site, site)
		if (site->spec == spec && site->match.module == module)
			return true;
	return false;
}

/* A name that matches in another process or a library may be in a stripped static program too. */
static bool lacks_names(const struct search *search)
{
	if (!search->is_start || !search->process->runtime.is_stripped || !modules || !modules->is_main)
		return false;
	for (size_t i = 0; i < options_spec_count(search->catalog->options); i++) {
		const struct spec *spec = spec_at(search, i);

		if (!spec->is_implied && spec->target.name.text && !spec->target.provider.text &&
		    target_covers(&spec->target, modules) && !has_site_in(&search->findings->sites, i, modules))
			return true;
	}
	return false;
}

static void ask_questions(const struct search *search)
{
	const struct options *options = search->catalog->options;
	struct vec *sites = &search->findings->sites;

	if (options_ask_questions(options) && !compile_questions(search->catalog, sites))
		note_fatal(search, "%s", last_complaint());
	VEC_EACH(sites, struct found_site, site) {
		if (options->mode == MODE_LIST) {
			note_site_source(search->catalog, site);
			note_site_returns(search->catalog, site, search->findings->exit_need);
		}
		choose_site_kind(options, site);
		if (match_is_go(&site->match))
			site->match = match_refused(site->match, ENOTSUP, options->subcommand->refuses_go_code);
		search->findings->names_code |=
			site->question && catalog_question(search->catalog, site->question)->question->names_code;
	}
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct found_site *)a)->match.address, ((const struct found_site *)b)->match.address);
}

static bool add_assists(struct findings *findings)
{
	bool good = !assists_sort(&findings->assists) || complain("out of memory");

	for (size_t i = 0; good && i < VEC_COUNT(&findings->assists, struct found_assist); i++)
		good = add_site(findings, (struct found_site){VEC_AT(&findings->assists, struct found_assist, i)->match,
							      .function = i, .kind = SITE_ASSIST});
	return good;
}

static void find_other_errnos(const struct search *search)
{
	const struct options *options = search->catalog->options;

	VEC_EACH(&search->findings->sites, struct found_site, site) {
		const struct compiled *compiled = catalog_question(search->catalog, site->question);
		bool needs_errno = options->injection.error_number || (compiled && compiled->question->reads_errno);

		if (!site->match.module->is_apart && search->process->runtime.knows_errno)
			continue;
		STORE(search->catalog->functions[site->function].has_other_errno, true);
		if (!site->match.module->is_apart) {
			site->match =
				match_refused(site->match, ENOTSUP,
					      needs_errno ? "errno cannot be found in this static program" : NULL);
			continue;
		}
		if (!site->row.doubt && (options->mode == MODE_TRACE || needs_errno))
			site->row.doubt =
				"a copy that dlmopen() loaded has an errno of its own, which is neither read nor set";
	}
}

/* A clone that is left out is no error while its target has anything else. */
static bool is_needed(const struct vec *sites, const struct found_site *site)
{
	if (match_clone_kind(&site->match) != CLONE_CHANGED)
		return true;
	VEC_EACH(sites, const struct found_site, other)
		if (other->spec == site->spec && !other->match.refusal.why)
			return false;
	return true;
}

/*
 * Any library may set a seccomp filter by itself, and what dlmopen() loads may be a second copy of any module. A shared
 * glibc loads modules unasked, for NSS and iconv.
 */
static bool may_load_libraries(const struct runtime *runtime)
{
	if (runtime->libc == LIBC_GLIBC && !runtime->is_static)
		return true;
	for (const struct module *module = modules; module; module = module->next)
		if (symbol_is_imported(module, "dlopen") || symbol_is_imported(module, "dlmopen") ||
		    symbol_is_imported(module, "dlsym"))
			return true;
	return false;
}

/* A function of which only some copies are refused goes on with the others, and the report says so. */
static void note_usable_copies(const struct search *search, struct hash_map *usable)
{
	VEC_EACH(&search->findings->sites, const struct found_site, site) {
		uint64_t *copies = site->row.identity && !site->match.refusal.why
					   ? hash_map_put(usable, site->function + 1)
					   : NULL;

		if (copies)
			++*copies;
	}
}

/* Notes each site's fate as far as it is known here, and keeps those that are left for the agent to patch. */
static void drop_refused(const struct search *search)
{
	const struct options *options = search->catalog->options;
	struct vec *sites = &search->findings->sites;
	struct hash_map usable = {0};
	size_t kept = 0;

	note_usable_copies(search, &usable);
	VEC_EACH(sites, const struct found_site, site) {
		const struct listed_function *function = &search->catalog->functions[site->function];
		const struct spec *spec = spec_at(search, site->spec);
		const char *why = site->match.refusal.why;
		bool is_lost = why && !hash_map_get(&usable, site->function + 1);

		if (!why) {
			STORE(search->catalog->targets[site->spec].has_site, true);
			*VEC_AT(sites, struct found_site, kept++) = *site;
		}
		catalog_note(search->catalog, site->function, is_lost ? PROBE_METHOD_NONE : PROBE_METHOD_BRANCH, why);
		catalog_note_doubt(search->catalog, site->function, site->row.doubt);
		if (is_lost && !target_is_glob(&spec->target) && is_needed(sites, site))
			note_fatal(search, "%s:%.150s: %s", function->module, function->name, why);
		if (options->injection.returns && spec->role == SPEC_TARGET && !site_lacks_return(site) &&
		    (site->match.note || (!site->match.entry && (function->exact || spec->target.offset))))
			note_fatal(search, "%.200s: --return needs a function's entry", spec->text);
		search->findings->watch_loader |=
			process_module_index(search->process, site->match.module) >= search->initial;
	}
	hash_map_free(&usable);
	sites->size = kept * sizeof(struct found_site);
}

static bool sort_sites(struct findings *findings)
{
	return vec_sort(&findings->sites, sizeof(struct found_site), by_address) || complain("out of memory");
}

bool find_sites(struct catalog *catalog, struct process_modules *process, const uint8_t *bound,
		struct findings *findings)
{
	struct search search = {catalog, process, findings, !bound, process_modules_initial(process)};
	size_t count = options_spec_count(catalog->options);
	struct vec aliases = {0};

	if (!(bound ? vec_append(&findings->bound, bound, count) : vec_grow(&findings->bound, count) != NULL))
		return complain("out of memory");
	if (search.is_start && lacks_choices(&search))
		return true;
	if (!resolve_all(&search) || !join_clones(catalog->options, &findings->sites))
		return process->unknown_choices.size;
	findings->lacks_names = lacks_names(&search);
	late_names_choose(catalog->options, &findings->sites);
	sweep_ahead(&search);
	if (!aliases_find(&findings->sites, &aliases) || process->unknown_choices.size || !admit(&search)) {
		vec_free(&aliases);
		return process->unknown_choices.size;
	}
	aliases_note(catalog, &findings->sites, &aliases);
	ask_questions(&search);
	explain_unmatched(&search);
	explain_partial(&search);
	go_refuse_sites(&findings->sites);
	if (!sort_sites(findings) || !check_site_returns(catalog, findings, search.is_start))
		return false;
	find_site_doubts(catalog, process, &findings->sites, search.is_start);
	find_other_errnos(&search);
	drop_refused(&search);
	if (!go_add_exits(&findings->sites))
		return complain("out of memory");
	findings->watch_loader |= may_load_libraries(&process->runtime);
	/* A runtime that walks its own stacks may come later. */
	findings->watch_loader |=
		options_need_stacks(catalog->options) || findings->names_code || findings->has_returns;
	return add_assists(findings) && sort_sites(findings);
}

bool find_named_sites(struct process_modules *process, struct message *names, size_t count, struct findings *findings)
{
	process_modules_link(process, process_module_count(process), 0);
	for (size_t i = 0; i < count; i++) {
		const char *name = message_take_string(names);
		struct found_site site = {.function = i};

		if (!name)
			return complain("the question is cut short");
		if (strcmp(name, SYSTEM_CALLS_NAME) == 0) {
			find_system_calls_to_watch(process, &findings->sites);
			continue;
		}
		if (strcmp(name, GO_RUNTIME_NAME) == 0) {
			if (!go_runtime_sites(&findings->sites))
				return complain("out of memory");
			continue;
		}
		if (resolve_one(name, &site.match))
			return complain("%s", probe_last_error());
		if (!site.match.address)
			continue;
		if (site.match.refusal.why || !site.match.module)
			return complain("%.100s cannot be probed", name);
		if (!add_site(findings, site))
			return false;
	}
	return sort_sites(findings);
}
