#include "cli/analysis/aliases.h"

#include "cli/analysis/found_site.h"
#include "core/modules/find_functions.h"
#include "core/resolve/function_name.h"
#include "query/complaint.h"

struct alias {
	uintptr_t address;
	struct module *module;
	uint32_t symbol;
};

static uintptr_t start_of(const struct found_site *site)
{
	return site->match.address - site->match.inset;
}

static bool is_whole_function(const struct match *match)
{
	return match->symbol && match->function && !match->note &&
	       match->address - match->inset == function_start(match->module, match->function);
}

/* Not libc's own names for its functions, nor those that only old programs or the compiler use. */
static bool is_called_by_name(const struct module *module, struct symbol symbol)
{
	return symbol_is_function(module, symbol) && !symbol_is_old(module, symbol) &&
	       clone_kind(symbol.name, NULL) != CLONE_OTHER &&
	       !(module_is_system(module) && (!symbol.exported || *symbol.name == '_'));
}

/* Only the process knows what an IFUNC stands for, so those are asked about only in a module where a target named one.
 */
static bool add_ifuncs(struct module *module, const struct hash_map *starts, struct vec *aliases)
{
	for (uint32_t number = 1; module->ifunc_choice && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);
		struct alias alias = {0, module, number};

		if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC && is_called_by_name(module, symbol))
			alias.address = module->ifunc_choice(module, module->bias + symbol.elf->st_value);
		if (alias.address && hash_map_get(starts, alias.address) && !vec_append(aliases, &alias, sizeof alias))
			return false;
	}
	return true;
}

static bool add_symbols(const struct match *match, uintptr_t start, struct vec *aliases)
{
	for (struct alias alias = {start, match->named_by};
	     (alias.symbol = function_symbol_next(alias.module, start, alias.symbol));) {
		struct symbol symbol = symbol_get(alias.module, alias.symbol);

		if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_FUNC && is_called_by_name(alias.module, symbol) &&
		    !vec_append(aliases, &alias, sizeof alias))
			return false;
	}
	return true;
}

static int by_address(const void *a, const void *b)
{
	const struct alias *one = a, *other = b;

	return one->address != other->address ? COMPARE(one->address, other->address)
					      : COMPARE(one->symbol, other->symbol);
}

bool aliases_find(const struct vec *sites, struct vec *aliases)
{
	struct hash_map starts = {0}, with_ifuncs = {0};
	bool good = true;

	VEC_EACH(sites, const struct found_site, site) {
		const struct match *match = &site->match;
		uint64_t *times;

		if (!good || site->is_named_late || !is_whole_function(match))
			continue;
		times = hash_map_put(&starts, start_of(site));
		good = times;
		if (good && !(*times)++ &&
		    (match->function->flags & FUNCTION_HAS_ALIASES || match->symbol != match->function->symbol))
			good = add_symbols(match, start_of(site), aliases);
		if (ELF64_ST_TYPE(symbol_get(match->named_by, match->symbol).elf->st_info) == STT_GNU_IFUNC)
			good = good && hash_map_put(&with_ifuncs, (uintptr_t)match->named_by);
	}
	VEC_EACH(&with_ifuncs.entries, const struct hash_map_entry, entry)
		if (good && entry->key)
			good = add_ifuncs((struct module *)entry->key, &starts, aliases);
	hash_map_free(&starts);
	hash_map_free(&with_ifuncs);
	return (good && vec_sort(aliases, sizeof(struct alias), by_address)) || complain("out of memory");
}

static const struct alias *first_from(const struct vec *aliases, uintptr_t address)
{
	size_t low = 0, high = VEC_COUNT(aliases, struct alias);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (VEC_AT(aliases, struct alias, middle)->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return VEC_AT(aliases, const struct alias, low);
}

static bool is_new(struct hash_map *seen, const char *name)
{
	uint64_t *times = hash_map_put(seen, hash_long(HASH_SEED, name, strlen(name)) | 1);

	return times && !(*times)++;
}

static void note_site(struct catalog *catalog, const struct found_site *site, const struct vec *aliases)
{
	const struct alias *end = VEC_AT(aliases, const struct alias, VEC_COUNT(aliases, struct alias));
	const char *own = symbol_get(site->match.named_by, site->match.symbol).name;
	enum name_form form = site->match.origin ? AS_SOURCE : AS_SYMBOL;
	struct hash_map seen = {0};
	struct vec lines = {0};

	for (const struct alias *alias = first_from(aliases, start_of(site));
	     alias < end && alias->address == start_of(site); alias++) {
		const char *name;

		if (strcmp(symbol_get(alias->module, alias->symbol).name, own) == 0)
			continue;
		if (!seen.count)
			is_new(&seen, function_name(site->match.named_by, site->match.symbol, form));
		name = function_name(alias->module, alias->symbol, form);
		if (is_new(&seen, name) && vec_append(&lines, name, strlen(name) + 1))
			((char *)lines.data)[lines.size - 1] = '\n';
	}
	if (lines.size && vec_append(&lines, "", 1))
		catalog_note_aliases(catalog, site->function, lines.data);
	hash_map_free(&seen);
	vec_free(&lines);
}

void aliases_note(struct catalog *catalog, const struct vec *sites, struct vec *aliases)
{
	VEC_EACH(sites, const struct found_site, site)
		if (aliases->size && !site->is_named_late && is_whole_function(&site->match))
			note_site(catalog, site, aliases);
	vec_free(aliases);
}
