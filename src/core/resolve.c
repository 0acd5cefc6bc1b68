#include "core/resolve.h"

#include "core/error.h"

struct search {
	const struct target *target;
	uint64_t since;
	struct vec *matches;
};

static int add_with_offset(const struct search *search, struct match match)
{
	uint64_t offset = search->target->offset;
	uintptr_t start = match.address - match.inset;
	struct match inside;

	if (!offset || match.refusal)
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

static int add_symbol(const struct search *search, struct module *module, struct symbol symbol)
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
	else
		error = match_address(is_ifunc ? arch_call_ifunc(address) : address, &match);
	/* glibc has an IFUNC that chooses nothing, only to have its resolver run early. */
	if (is_ifunc && !match.address)
		return error;
	match.named_by = module;
	match.symbol = symbol.number;
	return error ? error : add_with_offset(search, match);
}

static bool has_version(const struct search *search, const struct module *module, struct symbol symbol)
{
	return !search->target->version ||
	       (symbol.exported && strcmp(dynamic_version(module, symbol.number), search->target->version) == 0);
}

enum tier { TIER_DEFAULT, TIER_LOCAL, TIER_OLD, TIER_OTHER };

static enum tier tier_of(const struct search *search, const struct module *module, struct symbol symbol)
{
	if (!symbol_is_function(module, symbol))
		return TIER_OTHER;
	if (!symbol.exported)
		return TIER_LOCAL;
	return symbol_is_old(module, symbol) && !search->target->version ? TIER_OLD : TIER_DEFAULT;
}

static int add_named(const struct search *search, struct module *module, enum tier tier)
{
	int error = tier == TIER_DEFAULT ? 0 : module_open(module);

	for (uint32_t number = 0; !error && (number = symbol_find(module, search->target->name.text, number));) {
		struct symbol symbol = symbol_get(module, number);

		if (tier_of(search, module, symbol) == tier && has_version(search, module, symbol))
			error = add_symbol(search, module, symbol);
	}
	return error;
}

/* Demangling is slow, and a mangled name spells out the last part of its plain one, unless that is abbreviated. */
static bool may_demangle_to(const char *mangled, const char *name)
{
	const char *last = strrchr(name, ':');

	last = last ? last + 1 : name;
	return is_mangled(mangled) && (strpbrk(name, "<~{ ") || starts_with(name, "std::") ||
				       starts_with(last, "operator") || strstr(mangled, last));
}

/* A template's name means each instance. */
static bool is_named(const char *plain, const char *name)
{
	size_t length = strlen(name);

	if (strncmp(plain, name, length) != 0)
		return false;
	plain += length + (starts_with(plain + length, "::<") ? 2 : 0);
	if (*plain == '<' && !strstr(name, "operator")) {
		for (int depth = 0; *plain && (depth += (*plain == '<') - (*plain == '>'));)
			plain++;
		plain += *plain == '>';
	}
	return !*plain;
}

static bool name_matches(struct pattern pattern, const char *name)
{
	if (!pattern.is_glob)
		return may_demangle_to(name, pattern.text) && is_named(demangle(name), pattern.text);
	/* A mangled name is matched as such only by a pattern that looks mangled too. */
	if (is_mangled(name) && pattern.text[0] != '_' && strcmp(pattern.text, "*") != 0)
		return pattern_matches(pattern, demangle(name));
	return pattern_matches(pattern, name) || (is_mangled(name) && pattern_matches(pattern, demangle(name)));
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
static int choose_symbol(const struct search *search, struct module *module, struct symbol symbol, struct vec *chosen)
{
	int error = functions_load(module);
	size_t count = VEC_COUNT(&module->functions, struct function);
	uint32_t *best;

	if (error || ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC)
		return error ? error : add_symbol(search, module, symbol);
	if (!chosen->size && !vec_grow(chosen, count * sizeof *best))
		return out_of_memory();
	best = VEC_AT(chosen, uint32_t,
		      function_before(module, module->bias + symbol.elf->st_value) -
			      (struct function *)module->functions.data);
	if (!*best || symbol_is_plainer(module, symbol, symbol_get(module, *best)))
		*best = symbol.number;
	return 0;
}

/* Globs and demangled names have to look at every symbol. For `*` the functions know their plainest already. */
static int add_matching(const struct search *search, struct module *module)
{
	struct pattern pattern = search->target->name;
	bool all = pattern.is_glob && strcmp(pattern.text, "*") == 0 && !search->target->version;
	int error = pattern.is_glob ? functions_load(module) : module_open(module);
	struct vec chosen = {0};

	for (uint32_t number = 1; !error && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		if ((!all || ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC) &&
		    symbol_is_function(module, symbol) && name_matches(pattern, symbol.name) &&
		    has_version(search, module, symbol))
			error = choose_symbol(search, module, symbol, &chosen);
	}
	for (size_t i = 0;
	     !error && (pattern.is_glob || chosen.size) && i < VEC_COUNT(&module->functions, struct function); i++) {
		struct function *function = VEC_AT(&module->functions, struct function, i);
		uint32_t symbol = all ? function->symbol : chosen.size ? *VEC_AT(&chosen, uint32_t, i) : 0;
		struct match match;

		if (function->flags & FUNCTION_FRAGMENT || (!symbol && !unnamed_matches(search, module, function)))
			continue;
		match = match_function(module, function);
		match.symbol = symbol;
		error = add_with_offset(search, match);
	}
	vec_free(&chosen);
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
		const char *why;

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
		why = marker_prepare(module, &note, &marker);
		error = match_add(search->matches, why ? match_refused(match, ENOTSUP, why) : match);
	}
	return error;
}

bool target_covers(const struct target *target, const struct module *module)
{
	if (target->module.text)
		return !(target->module.is_glob && (module->is_own || module->is_dependency || module->is_vdso)) &&
		       (pattern_matches_module(target->module, module->name, module->path) ||
			pattern_matches_module(target->module, file_name(module->loaded_as), module->loaded_as));
	if (target->provider.text || (target->name.text && !target->name.is_glob))
		return !module->is_own && !module->is_vdso && !module->is_offline;
	return module->is_main;
}

static bool is_searched(const struct search *search, const struct module *module)
{
	return module->serial > search->since && target_covers(search->target, module);
}

/* Looks for a plain name in one module, or with NULL in the whole program, and stops at the best tier that has it. */
static int add_exact(const struct search *search, struct module *only, bool *bound)
{
	size_t before = search->matches->size;
	int error = 0;

	for (enum tier tier = TIER_DEFAULT; tier <= TIER_OTHER && !error && search->matches->size == before; tier++) {
		for (struct module *module = modules; module && !error; module = module->next) {
			if (only ? module != only : !is_searched(search, module) || (tier && module->is_dependency))
				continue;
			error = add_named(search, module, tier);
			if (!error && tier == TIER_LOCAL)
				error = add_matching(search, module);
			if (tier == TIER_DEFAULT && !only && !search->since && search->matches->size > before) {
				*bound = true;
				break;
			}
		}
	}
	return error;
}

static int add_address(const struct search *search, struct module *module)
{
	uintptr_t address = module->bias + search->target->address;
	int error = functions_load(module);

	return error ? error : add_with_offset(search, match_inside(module, address));
}

int resolve_target(const struct target *target, uint64_t since, struct vec *matches, bool *bound)
{
	struct search search = {target, since, matches};
	bool exact = target->name.text && !target->name.is_glob && !target->provider.text;
	int error = 0;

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
			error = exact ? add_exact(&search, module, bound) : add_matching(&search, module);
	}
	return error || matches_sort(matches) ? error : out_of_memory();
}

int resolve_address(uintptr_t address, struct vec *matches)
{
	struct match match;
	int error = match_address(address, &match);

	return error ? error : match_add(matches, match);
}
