#include "cli/analysis/late_names.h"

#include "cli/analysis/aliases.h"
#include "cli/analysis/source_sites.h"
#include "cli/common/sweeps.h"
#include "core/modules/file_module.h"
#include "core/modules/name_search.h"
#include "query/complaint.h"

#define SITES_MIN 2048
#define SAMPLES 64

/* A function has one for each of its copies. */
struct late_site {
	struct module *module;
	struct function *function;
	uint32_t symbol, origin;
	uint32_t next; /* these count from 1 */
	bool is_clone;
};

static struct vec late_sites, first_sites; /* the second by function */

/* The other subcommands show every function, or would hold up their events to name one. */
static bool shows_only_called(const struct options *options, const struct spec *spec)
{
	return (options->mode == MODE_COUNT || options->mode == MODE_LATENCY) && !options->excludes.size &&
	       spec->role == SPEC_TARGET && target_is_glob(&spec->target) && !spec->target.offset &&
	       !spec->target.provider.text;
}

static struct symbol symbol_of(const struct found_site *site)
{
	return symbol_get(site->match.named_by, site->match.symbol);
}

/* The aliases of an IFUNC's choice are known only while its process asks. */
static bool is_worth_it(const struct found_site *first, size_t count)
{
	size_t mangled = 0;

	if (count < SITES_MIN || first->match.module->go.count)
		return false;
	for (size_t i = 0; i < count; i++)
		if (first[i].match.symbol &&
		    (!first[i].match.function || first[i].match.named_by != first->match.module ||
		     ELF64_ST_TYPE(symbol_of(first + i).elf->st_info) != STT_FUNC))
			return false;
	for (size_t i = 0; i < SAMPLES; i++)
		mangled += first[i * count / SAMPLES].match.symbol &&
			   is_mangled(symbol_of(first + i * count / SAMPLES).name);
	return mangled >= SAMPLES / 4;
}

void late_names_choose(const struct options *options, struct vec *sites)
{
	struct found_site *last =
		sites->size ? VEC_AT(sites, struct found_site, VEC_COUNT(sites, struct found_site)) : sites->data;

	for (struct found_site *first = sites->data, *end; first != last; first = end) {
		for (end = first; end < last && end->spec == first->spec && end->match.module == first->match.module;)
			end++;
		if (!shows_only_called(options, VEC_AT(&options->specs, struct spec, first->spec)) ||
		    !is_worth_it(first, end - first))
			continue;
		/* The file may be written over before the report. That search reads the symbols too. */
		await_branch_targets(first->match.module);
		if (!module_copy_symbols(first->match.module))
			continue;
		for (struct found_site *site = first; site < end; site++)
			site->is_named_late = site->match.symbol && !site->row.name;
	}
}

static struct late_site *late_site(uint32_t number)
{
	return VEC_AT(&late_sites, struct late_site, number - 1);
}

bool late_names_add(const struct catalog *catalog, const struct found_site *site)
{
	const struct match *match = &site->match;
	struct late_site added = {match->module, match->function, match->symbol, match->origin, 0, site->row.identity};
	size_t wanted = (site->function + 1) * sizeof(uint32_t);
	uint32_t *link;

	if (catalog->functions[site->function].name != catalog_no_name)
		return true;
	if ((first_sites.size < wanted && !vec_grow(&first_sites, 2 * wanted - first_sites.size)) ||
	    !vec_append(&late_sites, &added, sizeof added))
		return complain("out of memory");
	for (link = VEC_AT(&first_sites, uint32_t, site->function); *link; link = &late_site(*link)->next) {
		/* Another process has had it. */
		if (late_site(*link)->function == added.function) {
			late_sites.size -= sizeof added;
			return true;
		}
	}
	*link = VEC_COUNT(&late_sites, struct late_site);
	return true;
}

static struct found_site found_again(const struct late_site *late, uint32_t function)
{
	return (struct found_site){
		.match = {function_start(late->module, late->function), late->module, late->function, late->module,
			  .symbol = late->symbol, .origin = late->origin},
		.function = function,
		.row.identity = late->is_clone,
	};
}

void late_names_write(struct catalog *catalog, uint32_t function)
{
	uint32_t first = function < VEC_COUNT(&first_sites, uint32_t) ? *VEC_AT(&first_sites, uint32_t, function) : 0;
	struct found_site site;

	if (!first || catalog->functions[function].name != catalog_no_name)
		return;
	overloads_expect_many(late_site(first)->module);
	for (uint32_t number = first; number; number = late_site(number)->next) {
		struct vec aliases = {0}, sites = {&site, sizeof site};

		site = found_again(late_site(number), function);
		aliases_find(&sites, &aliases);
		aliases_note(catalog, &sites, &aliases);
	}
	site = found_again(late_site(first), function);
	catalog_note_name(catalog, function, site_row_name(&site));
}
