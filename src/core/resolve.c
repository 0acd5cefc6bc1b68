#include "core/resolve.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/operation.h"
#include "core/runtimes.h"

struct search {
	const struct target *target;
	uint64_t since;
	struct vec *matches;
};

static struct match refused(struct match match, int error, const char *why)
{
	if (!match.refusal) {
		match.error = error;
		match.refusal = why;
	}
	return match;
}

static int add(struct vec *matches, struct match match)
{
	if (match.module && match.module->is_own)
		match = refused(match, ENOTSUP, "it is libprobe's own code");
	if (match.module && match.module->file.is_go)
		match = refused(match, ENOTSUP, "it is in a Go program, whose runtime moves and walks its stacks");
	if (match.function && is_v8_builtin(match.module, match.function))
		match = refused(match, ENOTSUP, "it is one of V8's builtins, which V8 may run from a copy");
	return vec_append(matches, &match, sizeof match) ? 0 : out_of_memory();
}

struct match match_function(struct module *module, struct function *function)
{
	struct match match = {.module = module, .function = function, .named_by = module, .symbol = function->symbol};

	match.inset =
		arch_entry_offset(function_code(module, function),
				  function->symbol ? symbol_get(module, function->symbol).elf : NULL, &match.entry);
	match.address = function_start(module, function) + match.inset;
	if (function->flags & FUNCTION_NOT_CALLED)
		match.entry = 0;
	return match;
}

/* Nothing says where functions start here, so the address is trusted to be one. */
static struct match match_unknown(struct module *module, uintptr_t address, uintptr_t end)
{
	struct code_view code = {(const uint8_t *)address, MIN(end - address, PLAN_BYTES), address};
	struct match match = {.module = module};
	const char *why;
	int error = arch_check_offset(code, 0, &why);

	match.inset = error ? 0 : arch_entry_offset(code, NULL, &match.entry);
	match.address = address + match.inset;
	return error ? refused(match, -error, why) : match;
}

static struct match match_inside(struct module *module, uintptr_t address)
{
	struct function *function = function_at(module, address);
	struct code_view text = module_text(module, address, PLAN_BYTES);
	struct match match;
	const char *why;
	int error;

	if (!text.size)
		return refused((struct match){.address = address, .module = module}, EFAULT, "it is data, not code");
	if (!function)
		return match_unknown(module, address, address + text.size);
	match = match_function(module, function);
	if (address == function_start(module, function))
		return match;
	error = arch_check_offset(function_code(module, function), address - function_start(module, function), &why);
	match.entry = address == match.address ? match.entry : 0;
	match.address = address;
	match.inset = 0;
	return error ? refused(match, -error, why) : match;
}

static int locate(uintptr_t address, struct match *match)
{
	struct module *module = module_at(address);
	const struct mapping *mapping;
	int error = module ? functions_load(module) : 0;

	if (error)
		return error;
	if (module) {
		*match = match_inside(module, address);
		return 0;
	}
	mapping = maps_find(operation_maps(), address);
	if (operation_maps_error())
		return operation_maps_fail();
	if (mapping && (mapping->protection & (PROT_READ | PROT_EXEC)) == (PROT_READ | PROT_EXEC))
		*match = match_unknown(NULL, address, mapping->end);
	else
		*match = refused((struct match){.address = address}, EFAULT,
				 mapping ? "it is data, not code" : "nothing is mapped there");
	return 0;
}

int resolve_address(uintptr_t address, struct vec *matches)
{
	struct match match;
	int error = locate(address, &match);

	return error ? error : add(matches, match);
}

static int add_with_offset(const struct search *search, struct match match)
{
	uint64_t offset = search->target->offset;
	uintptr_t start = match.address - match.inset;
	struct match inside;

	if (!offset || match.refusal)
		return add(search->matches, match);
	if (!match.function || offset >= function_end(match.module, match.function) - start)
		return add(search->matches, refused(match, EINVAL, "the offset lies past the function's end"));
	inside = match_inside(match.module, start + offset);
	if (inside.function == match.function) {
		inside.named_by = match.named_by;
		inside.symbol = match.symbol;
	}
	return add(search->matches, inside);
}

static int add_symbol(const struct search *search, struct module *module, struct symbol symbol)
{
	uintptr_t address = module->bias + symbol.elf->st_value;
	bool is_ifunc = ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC;
	struct match match = {.address = address, .module = module};
	int error = 0;

	if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_TLS || !module_segment(module, address, PF_X) ||
	    ELF64_ST_TYPE(symbol.elf->st_info) == STT_OBJECT)
		match = refused(match, EFAULT, "it is data, not code");
	else if (is_ifunc && module->is_offline)
		match = refused(match, ENOTSUP,
				"it is an IFUNC, whose implementation is chosen when the file is loaded");
	else
		error = locate(is_ifunc ? arch_call_ifunc(address) : address, &match);
	/* glibc has an IFUNC that chooses nothing, only to have its resolver run early. */
	if (is_ifunc && !match.address)
		return error;
	match.named_by = module;
	match.symbol = symbol.number;
	return error ? error : add_with_offset(search, match);
}

static bool has_version(const struct search *search, const struct module *module, struct symbol symbol)
{
	bool hidden;

	return !search->target->version || (symbol.exported && strcmp(dynamic_version(module, symbol.number, &hidden),
								      search->target->version) == 0);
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
		error = add(search->matches, why ? refused(match, ENOTSUP, why) : match);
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

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct match *)a)->address, ((const struct match *)b)->address);
}

static bool has_plainer_name(const struct match *a, const struct match *b)
{
	if (!a->symbol || !b->symbol || a->named_by != b->named_by)
		return !b->symbol;
	return symbol_is_plainer(a->named_by, symbol_get(a->named_by, a->symbol), symbol_get(a->named_by, b->symbol));
}

bool matches_sort(struct vec *matches)
{
	struct match *last = NULL;

	if (!vec_sort(matches, sizeof *last, by_address))
		return false;
	VEC_EACH(matches, struct match, match) {
		if (!last || last->address != match->address)
			*(last = last ? last + 1 : match) = *match;
		else if (has_plainer_name(match, last))
			*last = *match;
	}
	matches->size = last ? (char *)(last + 1) - (char *)matches->data : 0;
	return true;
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

void match_note(const struct match *match, struct marker_note *note)
{
	struct bytes all = match->module->file.markers;

	marker_next(&(struct bytes){match->note, all.data + all.size - match->note}, note);
}

const char *match_name(const struct match *match, bool *lasting)
{
	static char text[NAME_MAX_SIZE + 32];
	const char *raw = match->symbol ? symbol_get(match->named_by, match->symbol).name : "", *plain = demangle(raw);
	uintptr_t address = match->address - match->inset;
	uintptr_t offset = match->function ? address - function_start(match->module, match->function) : 0;
	struct marker_note note;

	*lasting = *raw && plain == raw && !offset && !match->note;
	if (*lasting)
		return raw;
	if (match->note) {
		match_note(match, &note);
		snprintf(text, sizeof text, "usdt:%s:%s", note.provider, note.name);
	} else if (!*raw) {
		snprintf(text, sizeof text, "0x%" PRIxPTR, address - (match->module ? match->module->bias : 0));
	} else if (offset) {
		snprintf(text, sizeof text, "%.*s+0x%" PRIxPTR, NAME_MAX_SIZE, plain, offset);
	} else {
		return plain;
	}
	return text;
}
