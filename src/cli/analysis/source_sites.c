#include "cli/analysis/source_sites.h"

#include <gnu/lib-names.h>
#include <stdio.h>

#include "base/hash_map.h"
#include "base/source_name.h"
#include "base/sparse_memory.h"
#include "core/modules/demangle.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/probes/hooks.h"
#include "core/resolve/function_name.h"
#include "core/resolve/resolve.h"
#include "core/resolve/suggest.h"
#include "query/exclude.h"
#include "source/copies/function_copies.h"
#include "source/copies/line_copies.h"
#include "source/debug_info.h"
#include "source/go/copies.h"
#include "source/go/names.h"
#include "source/go/vanishing.h"

struct search {
	const struct target *target;
	uint64_t since;
	bool is_bound;
	struct vec sites; /* first those that the symbols gave */
	size_t symbol_count;
};

static bool is_searched(const struct search *search, const struct module *module)
{
	return module->serial > search->since && target_covers(search->target, module) &&
	       (!module->is_dependency || search->target->module.text);
}

static bool has_go(struct module *module)
{
	return module_open(module) == 0 && module->go.count;
}

static struct found_site *site_at(const struct search *search, size_t index)
{
	return VEC_AT(&search->sites, struct found_site, index);
}

/* The match that the symbols gave at this address; with 0, any in the module. */
static struct found_site *symbol_match(const struct search *search, const struct module *module, uintptr_t address)
{
	for (size_t i = 0; i < search->symbol_count; i++) {
		const struct match *match = &site_at(search, i)->match;

		if (match->module == module && (!address || match->address - match->inset == address))
			return site_at(search, i);
	}
	return NULL;
}

static const char *symbol_at(struct module *module, const struct match *match)
{
	const struct symbol_table *table = module_dwarf_symbols(module);

	if (match->symbol)
		return symbol_get(module, match->symbol).name;
	for (const Elf64_Sym *symbol = table->symbols; symbol < table->symbols + table->count; symbol++)
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    module->bias + symbol->st_value == match->address - match->inset)
			return symbol_name(table, symbol);
	return "";
}

/* The thunk that an inlined copy lies in, which must not count the same calls again. */
static struct found_site *thunk_around(const struct search *search, struct module *module, const struct match *copy)
{
	struct found_site *host =
		copy->function ? symbol_match(search, module, function_start(module, copy->function)) : NULL;

	return host && is_thunk(symbol_at(module, &host->match)) ? host : NULL;
}

static int add_copy(struct search *search, struct module *module, const struct copy *copy, const char *doubt)
{
	struct found_site site = {match_inside(module, copy->address)};
	struct found_site *known = copy->kind == COPY_OUT_OF_LINE ? symbol_match(search, module, copy->address) : NULL;
	struct vec checked = {0};
	int error;

	site.role = copy->kind == COPY_INLINED ? ROLE_INLINED_ENTRY : ROLE_INSTRUCTION;
	if (copy->kind == COPY_OUT_OF_LINE) {
		enum clone_kind kind =
			match_is_go(&site.match) ? CLONE_NONE : clone_kind(symbol_at(module, &site.match), NULL);

		/* DWARF describes a piece like a whole function, but a call has been counted before it gets there. */
		if (kind > CLONE_CHANGED && !search->target->line)
			return 0;
		site.role = ROLE_ENTRY;
		site.is_clone = kind > CLONE_RENAMED;
	} else if (!site.match.function) {
		site.match =
			match_refused(site.match, ENOTSUP, "a copy of it lies in code with no symbol or unwind table");
	}
	site.die_offset = copy->die_offset;
	site.row = (struct site_row){copy->identity, .name = copy->name, .doubt = copy->doubt ? copy->doubt : doubt};
	if (known) {
		site.match = known->match;
		*known = site;
		return 0;
	}
	error = match_add(&checked, site.match);
	if (!error)
		site.match = *(struct match *)checked.data;
	vec_free(&checked);
	known = thunk_around(search, module, &site.match);
	if (known && known->role == ROLE_ENTRY && !known->die_offset) {
		*known = site;
		return error;
	}
	return error || vec_append(&search->sites, &site, sizeof site) ? error : out_of_memory();
}

/* Each unit that had an inline function describes it, and the linker may have pointed them all at the one it kept. */
static int add_copies(struct search *search, struct module *module, struct copies *copies)
{
	struct hash_map units = {0};
	int error = copies->failed ? out_of_memory() : copies->list.size ? functions_load(module) : 0;

	VEC_EACH(&copies->list, const struct copy, copy) {
		uint64_t *unit = hash_map_put(&units, (copy->identity + 2 * copy->address) | 1);

		if (!error && !unit)
			error = out_of_memory();
		if (error || !unit ||
		    (*unit && (*unit != copy->unit || (copy->name && copy->kind == COPY_OUT_OF_LINE))))
			continue;
		/* Beside an export, another function of that name is not meant. */
		if (search->is_bound && !copy->is_external && !symbol_match(search, module, copy->address))
			continue;
		*unit = copy->unit;
		error = add_copy(search, module, copy, copies->doubt);
	}
	hash_map_free(&units);
	vec_free(&copies->list);
	return error;
}

/* A variable or an old version of an export, which a name means only if it can mean no other function. */
static bool is_last_resort(const struct match *match)
{
	struct symbol symbol = match->symbol ? symbol_get(match->named_by, match->symbol) : (struct symbol){0};

	return match->refusal.error == EFAULT || (symbol.exported && symbol_is_old(match->named_by, symbol));
}

/* libc's inlined copies of its exports are its own business, and those in its headers go on to call the export. */
static bool is_system_export(const struct search *search)
{
	VEC_EACH(&search->sites, const struct found_site, site)
		if (site->match.symbol && module_is_system(site->match.named_by) &&
		    symbol_get(site->match.named_by, site->match.symbol).exported && !is_last_resort(&site->match))
			return true;
	return false;
}

/* glibc's other libraries. Their DWARF is often at hand, and is slow to open. */
static bool is_written_in_c(const struct module *module)
{
	static const char *const names[] = {LIBM_SO, LIBDL_SO, LIBPTHREAD_SO, LIBRT_SO};

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcmp(module->name, names[i]) == 0)
			return true;
	return false;
}

static bool is_ifunc(struct module *module, const char *name)
{
	return ELF64_ST_TYPE(symbol_get(module, symbol_find_export(module, name, 0)).elf->st_info) == STT_GNU_IFUNC;
}

/* A server is not asked about every library once the name has been found. */
static bool may_have_copies(const struct search *search, struct module *module)
{
	const struct found_site *site = symbol_match(search, module, 0);

	/* An export of libc's has no site if it is an IFUNC, and we are only reading ahead. */
	if (!site && module_is_system(module) && is_ifunc(module, search->target->name.text))
		return false;
	if (search->target->module.text || module->is_main || (site && !is_last_resort(&site->match)))
		return true;
	if (is_written_in_c(module) && strstr(search->target->name.text, "::"))
		return false;
	return !search->is_bound && !module_is_system(module) && (!search->sites.size || module_dwarf_at_hand(module));
}

/* Whether the symbols have shown that the name leaves out namespaces. */
static bool is_abridged(const struct search *search)
{
	const struct match *match = search->symbol_count ? &site_at(search, 0)->match : NULL;
	const char *written = search->target->name.text;
	const char *symbol = match && match->origin ? symbol_get(match->named_by, match->symbol).name : "";
	const char *shown = name_parameters(written) ? function_signature(symbol, AS_SOURCE) : demangle_source(symbol);

	return is_mangled(symbol) && !is_mangled(written) && !name_means(written, shown);
}

static int add_function_as(struct search *search, bool abridged)
{
	int error = 0;

	for (struct module *module = modules; module && !error; module = module->next) {
		struct copies copies = {0};

		if (!is_searched(search, module) || !may_have_copies(search, module))
			continue;
		if (has_go(module) && strchr(search->target->name.text, '.'))
			find_go_function_copies(module, search->target->name.text, abridged, &copies);
		else
			find_function_copies(module, search->target->name.text, abridged, &copies);
		for (size_t i = 0; i < search->symbol_count; i++)
			if (site_at(search, i)->match.module == module && !match_is_go(&site_at(search, i)->match))
				site_at(search, i)->row.doubt =
					copies.doubt ? copies.doubt : module_dwarf_fault(module);
		error = add_copies(search, module, &copies);
	}
	return error;
}

/* A function that is always inlined has no symbol to show it. */
static int add_function(struct search *search)
{
	int error = add_function_as(search, is_abridged(search));

	return error || search->sites.size || !strpbrk(search->target->name.text, ":.") ? error
											: add_function_as(search, true);
}

/* libc's DWARF is slow to open, and a server to ask, so those come only if the file is nowhere else. */
static int add_line(struct search *search, struct copies *copies)
{
	int error = 0;

	for (int round = 0; round < 2 && !copies->has_file; round++) {
		for (struct module *module = modules; module && !error; module = module->next) {
			bool comes_first =
				is_searched(search, module) &&
				(module->is_main || (!module_is_system(module) && module_dwarf_at_hand(module)));

			if (!is_searched(search, module) || comes_first == round || (round && copies->has_file))
				continue;
			if (has_go(module))
				find_go_line_copies(module, search->target->name.text, search->target->line, copies);
			if (!module->go.count || !copies->has_file)
				find_line_copies(module, search->target->name.text, search->target->line, copies);
			error = add_copies(search, module, copies);
		}
	}
	return error;
}

static int by_row(const void *a, const void *b)
{
	const struct found_site *one = a, *other = b;

	if (one->match.module != other->match.module)
		return COMPARE(one->match.module->low, other->match.module->low);
	if (one->row.identity != other->row.identity)
		return COMPARE(one->row.identity, other->row.identity);
	return one->role != other->role ? COMPARE(one->role, other->role) : COMPARE(one->is_clone, other->is_clone);
}

/* The symbols' name for a function tells overloads apart. */
static const char *name_for_row(const struct found_site *first)
{
	const struct match *match = &first->match;
	const char *name =
		first->row.identity && match->origin ? function_name(match->named_by, match->origin, AS_SOURCE) : NULL;
	char *copy = name ? allocate_for_good(align_up(strlen(name) + 1, sizeof(uint64_t))) : NULL;

	return copy ? memcpy(copy, name, strlen(name) + 1) : first->row.name;
}

/* A row has the address of its first site, which is the function itself if that exists. */
static void join_rows(struct search *search)
{
	struct found_site *first = NULL;
	bool has_copies = VEC_COUNT(&search->sites, struct found_site) > search->symbol_count;
	size_t kept = 0;

	VEC_EACH(&search->sites, struct found_site, site) {
		if (has_copies && !site->row.identity && is_last_resort(&site->match))
			continue;
		*site_at(search, kept) = *site;
		if (!first || !site->row.identity || site->row.identity != first->row.identity ||
		    site->match.module != first->match.module)
			first = site_at(search, kept);
		site_at(search, kept)->row.address = first->match.address - first->match.inset;
		site_at(search, kept)->row.name =
			first == site_at(search, kept) ? name_for_row(first) : first->row.name;
		site_at(search, kept)->row.line = search->target->line ? search->target : NULL;
		site_at(search, kept++)->row.has_entry =
			first->role == ROLE_ENTRY && !first->is_clone && !search->target->line;
	}
	search->sites.size = kept * sizeof(struct found_site);
}

/* A glob means only the copies that are called. The instances of a generic function are one row. */
static int join_go_instances(struct search *search)
{
	bool has_instances = false;

	VEC_EACH(&search->sites, struct found_site, site) {
		const char *name =
			match_is_go(&site->match) ? symbol_get(site->match.named_by, site->match.symbol).name : "";
		struct copy copy;

		if (*name && go_function_is_inlined(site->match.module, name))
			site->row.doubt = "its inlined copies are left out; name it with no wildcard to count those";
		if (!go_type_arguments(name))
			continue;
		if (!go_name_copy(name, &copy))
			return out_of_memory();
		site->match.origin = 0;
		site->row = (struct site_row){copy.identity, .name = copy.name, .doubt = site->row.doubt};
		has_instances = true;
	}
	if (has_instances && !vec_sort(&search->sites, sizeof(struct found_site), by_row))
		return out_of_memory();
	if (has_instances)
		join_rows(search);
	return 0;
}

/*
 * These have no symbol for a glob to match, so they are added to be shown as skipped. For `*` one stands for all, and
 * comes first, since a text report shows only the first few.
 */
static int add_go_only_inlined(struct search *search)
{
	bool is_all = strcmp(search->target->name.text, "*") == 0, failed = false;
	const char *why = is_all ? "like others, Go has inlined it everywhere; * leaves those out, and *.* lists them"
				 : "Go has inlined it everywhere; name it with no wildcard to count its copies";

	for (struct module *module = modules; module && !failed; module = module->next) {
		struct copies copies = {0};

		if (is_searched(search, module) && has_go(module))
			find_go_only_inlined(module, search->target->name, &copies);
		failed = copies.failed || (copies.list.size && functions_load(module));
		VEC_EACH(&copies.list, const struct copy, copy) {
			struct found_site site = {match_refused(match_inside(module, copy->address), ENOTSUP, why),
						  .role = ROLE_INLINED_ENTRY,
						  .row = {copy->identity, copy->address, copy->name}};

			failed = failed || !vec_append(&search->sites, &site, sizeof site);
			if (is_all && !failed) {
				memmove(site_at(search, 1), site_at(search, 0), search->sites.size - sizeof site);
				*site_at(search, 0) = site;
				break;
			}
		}
		vec_free(&copies.list);
	}
	return failed ? out_of_memory() : 0;
}

static void doubt_go_functions(struct search *search)
{
	VEC_EACH(&search->sites, struct found_site, site) {
		const struct match *match = &site->match;

		if (match_is_go(match) && site->role == ROLE_ENTRY && !site->row.doubt && !match->refusal.why &&
		    !go_function_is_inlined(match->module, symbol_get(match->named_by, match->symbol).name) &&
		    go_copies_may_have_vanished(match->module, match->function))
			site->row.doubt = VANISHED_DOUBT;
	}
}

static bool is_plain_name(const struct target *target)
{
	return target->name.text && !target->name.is_glob && !target->provider.text && !target->version &&
	       !target->offset;
}

int resolve_by_source(const struct target *target, uint64_t since, struct vec *sites, bool *bound)
{
	struct search search = {target, since};
	struct vec matches = {0};
	int error = resolve_target(target, since, &matches, bound);

	search.is_bound = *bound;
	search.symbol_count = VEC_COUNT(&matches, struct match);
	VEC_EACH(&matches, const struct match, match)
		if (!error && !vec_append(&search.sites, &(struct found_site){*match}, sizeof(struct found_site)))
			error = out_of_memory();
	if (!error && is_plain_name(target) && !is_system_export(&search)) {
		error = target->line ? add_line(&search, &(struct copies){0}) : add_function(&search);
		if (!error && !vec_sort(&search.sites, sizeof(struct found_site), by_row))
			error = out_of_memory();
		join_rows(&search);
	} else if (!error && target->name.is_glob && !target->provider.text && !target->offset) {
		error = join_go_instances(&search);
		if (!error)
			error = add_go_only_inlined(&search);
	}
	if (!error && target->name.text && !target->line && !target->provider.text)
		doubt_go_functions(&search);
	if (!error && search.sites.size && !vec_append(sites, search.sites.data, search.sites.size))
		error = out_of_memory();
	vec_free(&matches);
	vec_free(&search.sites);
	return error;
}

static int fail_no_line(const struct target *target, const struct module *first, bool has_dwarf)
{
	struct search search = {target};
	struct copies copies = {0};

	add_line(&search, &copies);
	vec_free(&search.sites);
	if (!copies.has_file && !has_dwarf)
		return fail(ENOENT, "%.120s: %s has no debug information; build it with -g", target->text, first->name);
	if (!copies.has_file)
		return fail(ENOENT, "%.120s: no code of %s%s comes from such a file%s%s", target->text, first->name,
			    target->module.text ? "" : " or its libraries", copies.doubt ? "; " : "",
			    copies.doubt ? copies.doubt : "");
	fail(ENOENT, "%.120s: no statement starts on that line, or the compiler has dropped it", target->text);
	if (copies.next_line)
		fail_more("; the next is on line %u", copies.next_line);
	return -ENOENT;
}

int fail_no_source_match(const struct target *target, bool suggests)
{
	struct module *first = modules;

	while (first && !target_covers(target, first))
		first = first->next;
	if (first && target->line)
		fail_no_line(target, first, has_go(first) || module_dwarf_at_hand(first) || module_dwarf_fault(first));
	else
		fail_no_match(target, suggests);
	if (first && module_dwarf_fault(first))
		fail_more("; %s: %s", first->name, module_dwarf_fault(first));
	return -ENOENT;
}

const char *site_row_name(const struct found_site *site)
{
	static char name[TARGET_MAX + 16];
	const struct site_row *row = &site->row;
	bool lasting;

	if (site->is_named_late)
		return catalog_no_name;
	if (!row->identity)
		return match_name(&site->match, &lasting);
	if (!row->line)
		return row->name ? row->name : function_name(site->match.named_by, site->match.origin, AS_SOURCE);
	snprintf(name, sizeof name, "%s:%u", row->line->name.text, row->line->line);
	return name;
}

/* A line or an inlined copy may have the address of another row. A clone can be excluded by its own name. */
int admit_site(struct catalog *catalog, const struct found_site *site, uint64_t build)
{
	const struct match *match = &site->match;
	bool lasting;
	struct probe_site described =
		site_description(match->module, match->address - match->inset,
				 site->is_named_late ? catalog_no_name : match_name(match, &lasting));

	if (site->row.identity && site->role == ROLE_ENTRY && !site->row.line &&
	    VEC_AT(&catalog->options->specs, struct spec, site->spec)->role == SPEC_TARGET &&
	    is_excluded(catalog->options, &described)) {
		STORE(catalog->targets[site->spec].matched, true);
		return -1;
	}
	/* A list shows each symbol, so that it can be named by itself. */
	if (catalog->options->mode == MODE_LIST && site->role == ROLE_ENTRY && !site->row.line && match->symbol &&
	    (site->is_clone || match->address - match->inset != site->row.address))
		return catalog_admit(catalog, site->spec, &described, build);
	if (site->row.identity)
		described = site_description(match->module, site->row.address, site_row_name(site));
	if (site->row.identity && !site->row.has_entry)
		build = hash_bytes(build, &site->row.identity, sizeof site->row.identity);
	return catalog_admit(catalog, site->spec, &described, build);
}
