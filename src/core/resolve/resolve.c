#include "core/resolve/resolve.h"

#include <stdio.h>

#include "base/libc_names.h"
#include "core/go/go_symbols.h"
#include "core/modules/demangle.h"
#include "core/modules/dynamic.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/modules/name_search.h"
#include "core/modules/symbols.h"
#include "core/resolve/function_name.h"

struct search {
	const struct target *target;
	uint64_t since;
	struct vec *matches;
	bool only_apart;
	enum omission omission; /* of a glob */
};

static int add_with_offset(const struct search *search, struct match match)
{
	uint64_t offset = search->target->offset;
	uintptr_t start = match.address - match.inset;
	struct match inside;

	if (!offset || match.refusal.why)
		return match_add(search->matches, match);
	if (!match.function || offset >= function_end(match.module, match.function) - start)
		return match_add(search->matches,
				 match_refused(match, EINVAL, "the offset lies past the function's end"));
	inside = match_inside(match.module, start + offset);
	if (inside.function == match.function) {
		inside.named_by = match.named_by;
		inside.symbol = match.symbol;
	}
	return match_add(search->matches, inside);
}

static int add_symbol(const struct search *search, struct module *module, struct symbol symbol, uint32_t origin)
{
	uintptr_t address = module->bias + symbol.elf->st_value;
	bool is_ifunc = ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC;
	struct match match = {.address = address, .module = module};
	int error = 0;

	if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_TLS || !module_segment(module, address, PF_X) ||
	    ELF64_ST_TYPE(symbol.elf->st_info) == STT_OBJECT)
		match = match_refused(match, EFAULT, "it is data, not code");
	else if (is_ifunc && module->is_offline)
		match = match_refused(match, ENOTSUP,
				      "it is an IFUNC, whose implementation is chosen when the file is loaded");
	else if (is_ifunc)
		match.address = module->ifunc_choice ? module->ifunc_choice(module, address) : arch_call_ifunc(address);
	/* glibc has an IFUNC that chooses nothing, only to have its resolver run early. */
	if (is_ifunc && !match.address)
		return 0;
	if (!match.refusal.why)
		error = match_address(match.address, &match);
	match.named_by = module;
	match.symbol = symbol.number;
	match.origin = origin;
	match.is_thunk = origin && is_thunk(symbol.name) && !is_thunk(symbol_get(module, origin).name);
	return error ? error : add_with_offset(search, match);
}

static bool has_version(const struct search *search, const struct module *module, struct symbol symbol)
{
	return !search->target->version ||
	       (symbol.exported && strcmp(dynamic_version(module, symbol.number), search->target->version) == 0);
}

enum tier { TIER_DEFAULT, TIER_LOCAL, TIER_OLD, TIER_INLINE, TIER_OTHER };

static enum tier tier_of(const struct search *search, const struct module *module, struct symbol symbol)
{
	if (!symbol_is_function(module, symbol))
		return TIER_OTHER;
	if (!symbol.exported)
		return TIER_LOCAL;
	return symbol_is_old(module, symbol) && !search->target->version ? TIER_OLD : TIER_DEFAULT;
}

/* An offset or a version belongs to the function itself. */
static bool takes_clones(const struct search *search)
{
	return !search->target->offset && !search->target->version;
}

static bool is_wanted_copy(const struct search *search, enum clone_kind kind)
{
	return kind <= CLONE_RENAMED || (kind <= CLONE_PIECE && takes_clones(search));
}

static int add_clones(const struct search *search, struct module *module, struct symbol function)
{
	struct name_search names;
	int error = module_open(module);

	if (error)
		return error;
	name_search_start_for_clones(&names, module, demangle_source(function.name));
	for (uint32_t number; !error && (number = name_search_next(&names));) {
		struct symbol symbol = symbol_get(module, number);
		uint32_t origin = clone_origin(module, number);

		if (origin != number && symbol_get(module, origin).elf->st_value == function.elf->st_value)
			error = add_symbol(search, module, symbol, origin);
	}
	return error;
}

/* For a thunk whose function was named. */
static int add_thunk(const struct search *search, struct module *module, struct symbol thunk)
{
	int error = functions_load(module);
	uint32_t origin = !error && takes_clones(search) && clone_kind(thunk.name, NULL) <= CLONE_CHANGED
				  ? thunk_origin(module, thunk)
				  : 0;

	return origin ? add_symbol(search, module, thunk, origin) : error;
}

/* Those that hold a copy of a C++ function, for its mangled name. */
static int add_thunks(const struct search *search, struct module *module, struct symbol function)
{
	struct name_search names;
	int error = 0;

	name_search_start_for_thunks(&names, module, demangle_source(function.name));
	for (uint32_t number; !error && (number = name_search_next(&names));)
		if (is_thunk_for(symbol_get(module, number).name, function.name))
			error = add_thunk(search, module, symbol_get(module, number));
	return error;
}

static int add_named(const struct search *search, struct module *module, enum tier tier)
{
	/* Only an open module knows which of its exports are Go's, and those have a dot. */
	int error = tier == TIER_DEFAULT && !strchr(search->target->name.text, '.') ? 0 : module_open(module);

	for (uint32_t number = 0;
	     !error && (number = (tier == TIER_DEFAULT || tier == TIER_OLD ? symbol_find_export : symbol_find)(
				module, search->target->name.text, number));) {
		struct symbol symbol = symbol_get(module, number);
		bool is_whole = tier != TIER_OTHER && takes_clones(search) && !clone_kind(symbol.name, NULL);

		if (tier_of(search, module, symbol) != tier || !has_version(search, module, symbol))
			continue;
		error = add_symbol(search, module, symbol, is_whole ? number : 0);
		/* add_by_source() finds those of a local function's plain name. */
		if (!error && is_whole && (tier != TIER_LOCAL || is_mangled(symbol.name)))
			error = add_clones(search, module, symbol);
		if (!error && is_whole && starts_with(symbol.name, "_Z") && !is_thunk(symbol.name))
			error = add_thunks(search, module, symbol);
	}
	return error;
}

static bool is_written_as(const char *name, const char *symbol, enum name_form form, enum tier tier)
{
	const char *shown =
		name_parameters(name) || form == AS_SYMBOL ? function_signature(symbol, form) : demangle_source(symbol);
	char plain[2 * NAME_MAX_SIZE];
	const char *parameters = name_parameters(shown);
	size_t stem;

	if (form == AS_SYMBOL && parameters && !name_parameters(name)) {
		clone_kind(symbol, &stem);
		snprintf(plain, sizeof plain, "%.*s%s", (int)(parameters - shown), shown, symbol + stem);
		shown = plain;
	}
	return tier == TIER_INLINE ? name_may_mean(name, shown) : name_means(name, shown);
}

/* A name that ends in a clone's suffix means only that clone. */
static int add_by_source(const struct search *search, struct module *module, enum tier tier)
{
	const char *name = search->target->name.text;
	char source[TARGET_MAX + 1];
	size_t stem, before = search->matches->size;
	enum name_form form = clone_kind(name, &stem) ? AS_SYMBOL : AS_SOURCE;
	struct name_search names;
	bool is_whole = false;
	int error = module_open(module);

	if (error)
		return error;
	snprintf(source, sizeof source, "%.*s", (int)stem, name);
	name_search_start(&names, module, source, tier == TIER_INLINE);
	for (uint32_t number; !error && (number = name_search_next(&names));) {
		struct symbol symbol = symbol_get(module, number);
		enum clone_kind kind = clone_kind(symbol.name, NULL);

		if ((!is_mangled(symbol.name) && (!kind || form == AS_SYMBOL)) ||
		    !has_version(search, module, symbol) || (form == AS_SOURCE && !is_wanted_copy(search, kind)) ||
		    !is_written_as(name, symbol.name, form, tier))
			continue;
		is_whole |= form == AS_SYMBOL || kind != CLONE_PIECE;
		if (is_thunk(symbol.name) && past_thunk_words(name) == name)
			error = add_thunk(search, module, symbol);
		else
			error = add_symbol(search, module, symbol,
					   form == AS_SOURCE && takes_clones(search) ? clone_origin(module, number)
										     : 0);
	}
	/* A piece alone is not the function. */
	if (!is_whole && !symbol_find(module, name, 0))
		search->matches->size = before;
	return error;
}

static bool glob_matches(const struct search *search, struct module *module, struct symbol symbol, enum name_form form)
{
	struct pattern pattern = search->target->name;
	const char *name = symbol.name;
	char plain[2 * NAME_MAX_SIZE];
	size_t stem;

	if (strcmp(pattern.text, "*") == 0)
		return true;
	if (!is_mangled(name))
		return pattern_matches(pattern, function_name(module, symbol.number, form));
	/* A mangled name is matched as such only by a pattern that looks mangled too. */
	if (pattern.text[0] == '_' && pattern_matches(pattern, name))
		return true;
	clone_kind(name, &stem);
	snprintf(plain, sizeof plain, "%s%s", source_name_of(module, symbol.number),
		 form == AS_SYMBOL ? name + stem : "");
	return glob_means(pattern.text, plain, search->omission);
}

/* A glob may match a thunk under its own name, and then that is a function like any. */
static bool matches_only_its_function(const struct search *search, struct module *module, struct symbol symbol)
{
	struct pattern pattern = search->target->name;

	return is_thunk(symbol.name) && !pattern_matches(pattern, symbol.name) &&
	       !pattern_matches(pattern, source_name_of(module, symbol.number));
}

static bool glob_matches_either(const struct search *search, struct module *module, struct symbol symbol)
{
	enum clone_kind kind = clone_kind(symbol.name, NULL);

	return glob_matches(search, module, symbol, AS_SYMBOL) ||
	       (kind && kind <= CLONE_CHANGED && glob_matches(search, module, symbol, AS_SOURCE));
}

/* To a glob a piece is a function of its own, and so is a clone that it matches only by its suffix. */
static uint32_t origin_for_glob(const struct search *search, struct module *module, uint32_t number)
{
	struct symbol symbol = symbol_get(module, number);
	enum clone_kind kind = number ? clone_kind(symbol.name, NULL) : CLONE_OTHER;

	if (kind > CLONE_CHANGED || !takes_clones(search) || (kind && !glob_matches(search, module, symbol, AS_SOURCE)))
		return 0;
	return clone_origin(module, number);
}

/* A function with no symbol goes by its address. */
static bool unnamed_matches(const struct search *search, struct module *module, struct function *function)
{
	struct pattern pattern = search->target->name;
	struct match match;
	bool lasting;

	if (function->symbol || !pattern.is_glob || search->target->version)
		return false;
	if (!starts_with(pattern.text, "0x"))
		return strcmp(pattern.text, "*") == 0;
	match = match_function(module, function);
	return pattern_matches(pattern, match_name(&match, &lasting));
}

/* Keeps, for each function, the plainest of its names that match. */
static int choose_symbol(const struct search *search, struct module *module, struct symbol symbol,
			 struct hash_map *chosen)
{
	uint64_t *best;

	if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC)
		return add_symbol(search, module, symbol, 0);
	if (matches_only_its_function(search, module, symbol))
		return add_thunk(search, module, symbol);
	best = hash_map_put(chosen, module->bias + symbol.elf->st_value);
	if (!best)
		return out_of_memory();
	if (!*best || symbol_is_plainer(module, symbol, symbol_get(module, *best)))
		*best = symbol.number;
	return 0;
}

/* A glob has to look at every symbol. For `*` the functions know their plainest already. */
static int add_matching(const struct search *search, struct module *module)
{
	struct pattern pattern = search->target->name;
	bool all = strcmp(pattern.text, "*") == 0 && !search->target->version;
	int error = functions_load(module);
	struct hash_map chosen = {0}; /* by address */

	if (!error && !all)
		source_names_read(module);
	if (all)
		symbols_expect_many_lookups(module);
	for (uint32_t number = 1; !error && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		if ((!all || ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC) &&
		    symbol_is_function(module, symbol) && glob_matches_either(search, module, symbol) &&
		    has_version(search, module, symbol))
			error = choose_symbol(search, module, symbol, &chosen);
	}
	for (struct function *function = function_from(module, 0); !error && function;
	     function = function_next(module, function)) {
		uint32_t symbol = all ? function->symbol : hash_map_get(&chosen, function_start(module, function));
		struct match match;

		if (function->flags & FUNCTION_FRAGMENT || (!symbol && !unnamed_matches(search, module, function)) ||
		    go_symbol_is_wrapper(symbol_get(module, symbol).elf))
			continue;
		match = match_function(module, function);
		match.symbol = symbol;
		match.origin = origin_for_glob(search, module, symbol);
		error = add_with_offset(search, match);
	}
	hash_map_free(&chosen);
	return error;
}

static int add_markers(const struct search *search, struct module *module)
{
	int error = module_open(module);
	struct bytes notes = module->file.markers;
	struct marker_note note;

	for (const uint8_t *at = notes.data; !error && marker_next(&notes, &note); at = notes.data) {
		struct match match = {.address = marker_address(module, &note, note.address), .module = module};
		struct marker marker;

		if (!pattern_matches(search->target->provider, note.provider) ||
		    !pattern_matches(search->target->name, note.name))
			continue;
		error = functions_load(module);
		if (error)
			break;
		/* The linker leaves notes behind for code that it dropped. */
		if (!module_text(module, match.address, 1).size)
			continue;
		match = match_inside(module, match.address);
		match.note = at;
		if (!match.refusal.why)
			match.refusal = marker_prepare(module, &note, &marker);
		error = match_add(search->matches, match);
	}
	return error;
}

static bool names_module(const struct target *target, const struct module *module)
{
	return !(target->module.is_glob && (module->is_own || module->is_dependency || module->is_vdso)) &&
	       (pattern_matches_module(target->module, module->name, module->path) ||
		pattern_matches_module(target->module, file_name(module->loaded_as), module->loaded_as));
}

static bool names_library(const struct target *target, const char *name)
{
	return target->module.text && !target->module.is_glob && !strchr(target->module.text, '/') &&
	       pattern_matches_module(target->module, name, name);
}

bool target_means_libc_in(const struct target *target, const struct module *module)
{
	if (module_is_static(module) || names_musl(module->name))
		return (names_library(target, GLIBC_NAME) || names_library(target, "libm.so.6")) &&
		       !names_module(target, module);
	return names_former_libc_part(module->name) && names_library(target, GLIBC_NAME) && module_libc() &&
	       !symbol_export(module_libc(), "pthread_create");
}

bool target_covers(const struct target *target, const struct module *module)
{
	if (target->module.text)
		return names_module(target, module) || target_means_libc_in(target, module);
	if (target->provider.text || (target->name.text && !target->name.is_glob))
		return !module->is_own && !module->is_vdso && !module->is_offline;
	return module->is_main;
}

static bool is_searched(const struct search *search, const struct module *module)
{
	return module->serial > search->since && (module->is_apart || !search->only_apart) &&
	       target_covers(search->target, module);
}

static int add_tier(const struct search *search, struct module *module, enum tier tier)
{
	int error = tier == TIER_INLINE ? 0 : add_named(search, module, tier);

	return !error && (tier == TIER_LOCAL || tier == TIER_INLINE) ? add_by_source(search, module, tier) : error;
}

/*
 * Looks for a plain name in one module, or with NULL in the whole program, and stops at the best tier that has it.
 * Each of dlmopen()'s namespaces binds names for itself.
 */
static int add_exact(const struct search *search, struct module *only, bool *bound)
{
	enum tier last = search->only_apart && !only ? TIER_DEFAULT : TIER_OTHER;
	size_t before = search->matches->size;
	bool binds = false;
	int error = 0;

	for (enum tier tier = TIER_DEFAULT; tier <= last && !error && search->matches->size == before; tier++) {
		for (struct module *module = modules; module && !error; module = module->next) {
			if (only ? module != only : !is_searched(search, module) || (tier && module->is_dependency))
				continue;
			if (binds && !module->is_apart)
				continue;
			error = add_tier(search, module, tier);
			binds |= tier == TIER_DEFAULT && !only && !search->since && !module->is_apart &&
				 search->matches->size > before;
		}
	}
	if (binds)
		*bound = true;
	return error;
}

/* The stars and brackets in Box<char*>::get, Box::operator* or <[T]>::len are first taken as they stand. */
static int add_glob_in_tier(const struct search *search, struct module *module, enum tier tier)
{
	const char *name = search->target->name.text;
	size_t before = search->matches->size;
	int error = strpbrk(name, "<(") || strstr(name, "operator*") ? add_by_source(search, module, tier) : 0;
	struct search glob = *search;

	glob.omission = tier == TIER_INLINE ? OMITS_INNER_NAMESPACES : OMITS_DETAILS;
	return error || search->matches->size > before ? error : add_matching(&glob, module);
}

static int add_glob(const struct search *search, struct module *module)
{
	size_t before = search->matches->size;
	int error = add_glob_in_tier(search, module, TIER_LOCAL);

	return error || search->matches->size > before || !strstr(search->target->name.text, "::")
		       ? error
		       : add_glob_in_tier(search, module, TIER_INLINE);
}

static int add_address(const struct search *search, struct module *module)
{
	uintptr_t address = module->bias + search->target->address;
	int error = functions_load(module);

	return error ? error : add_with_offset(search, match_inside(module, address));
}

static int resolve(struct search search, bool *bound)
{
	const struct target *target = search.target;
	bool exact = target->name.text && !target->name.is_glob && !target->provider.text;
	int error = 0;

	if (target->line)
		return 0;
	if (exact && !target->module.text)
		error = add_exact(&search, NULL, bound);
	for (struct module *module = modules; module && !error && (!exact || target->module.text);
	     module = module->next) {
		if (!is_searched(&search, module))
			continue;
		if (target->provider.text)
			error = add_markers(&search, module);
		else if (!target->name.text)
			error = add_address(&search, module);
		else
			error = exact ? add_exact(&search, module, bound) : add_glob(&search, module);
	}
	return error ? error : matches_sort(search.matches);
}

int resolve_target(const struct target *target, uint64_t since, struct vec *matches, bool *bound)
{
	return resolve((struct search){target, since, matches, .only_apart = since && *bound}, bound);
}

/* In a program that is not position-independent, the address of an imported function is that of its PLT stub. */
static uint32_t import_at(const struct module *module, uintptr_t address)
{
	for (uint32_t number = 1; module && module->is_main && number < module->tables[EXPORTED].count; number++) {
		const Elf64_Sym *symbol = symbol_get(module, number).elf;

		if (symbol->st_shndx == SHN_UNDEF && symbol->st_value && module->bias + symbol->st_value == address)
			return number;
	}
	return 0;
}

static int add_import(const struct module *user, uint32_t import, struct vec *matches)
{
	const char *name = symbol_get(user, import).name, *version = dynamic_needed_version(user, import);
	struct search search = {&(struct target){0}, 0, matches};

	for (struct module *module = modules; module; module = module->next) {
		for (uint32_t number = 0;
		     !module->is_vdso && !module->is_apart && (number = symbol_find(module, name, number));) {
			struct symbol symbol = symbol_get(module, number);
			const char *defined = symbol.exported ? dynamic_version(module, number) : "";
			bool has_own_version = *defined && strcmp(defined, module->name) != 0;

			if (symbol.exported && (*version && has_own_version ? strcmp(defined, version) == 0
									    : !symbol_is_old(module, symbol)))
				return add_symbol(&search, module, symbol, 0);
		}
	}
	return fail(ENOENT, "the address is that of the PLT stub of %.100s, which no module defines", name);
}

int resolve_address(uintptr_t address, struct vec *matches)
{
	const struct module *module = module_at(address);
	uint32_t import = import_at(module, address);
	struct match match;
	int error;

	if (import)
		return add_import(module, import, matches);
	error = match_address(address, &match);
	return error ? error : match_add(matches, match);
}

bool target_may_match_later(const struct target *target)
{
	if (!target->module.text)
		return target->provider.text || (target->name.text && !target->name.is_glob);
	for (const struct module *module = modules; module && !target->module.is_glob; module = module->next)
		if (target_covers(target, module) &&
		    !(module_is_static(module) && target_means_libc_in(target, module)))
			return false;
	return true;
}

int resolve_one(const char *text, struct match *match)
{
	struct target_fault fault;
	struct vec matches = {0};
	struct target target;
	const struct match *found = NULL;
	bool bound = false;
	bool may_lack = *text == '?';
	int error = target_parse(text + may_lack, &target, &fault);

	if (error)
		return error == -ENOMEM ? out_of_memory() : fail(EINVAL, "bad target: %s", fault.why);
	error = resolve_target(&target, 0, &matches, &bound);
	VEC_EACH(&matches, const struct match, candidate)
		if (!found && !(candidate->module && candidate->module->is_apart) &&
		    match_clone_kind(candidate) <= CLONE_RENAMED)
			found = candidate;
	if (!error && (found || may_lack))
		*match = found && !(may_lack && found->refusal.error == EFAULT) ? *found : (struct match){0};
	else if (!error)
		error = fail(ENOENT, "%.100s: no such function", text);
	target_free(&target);
	vec_free(&matches);
	return error;
}
