#include "source/copies/function_copies.h"

#include <stdio.h>

#include "base/source_name.h"
#include "base/sparse_memory.h"
#include "base/util.h"
#include "core/modules/demangle.h"
#include "core/modules/find_functions.h"
#include "core/resolve/function_name.h"
#include "source/copies/unit.h"
#include "source/copies/unit_search.h"
#include "source/debug_info.h"
#include "source/values/unit_index.h"

struct finder {
	struct unit_search search; /* first, for the visitor */
	struct module *module;
	const char *name;
	bool (*means)(const char *written, const char *shown);
	char plain_name[NAME_MAX_SIZE]; /* demangled, and with no parameters */
	char last_part[NAME_MAX_SIZE];	/* of the name, as DW_AT_name starts */
	struct hash_map names;		/* qualified ones, by the address of the DIE that declares the function */
	struct copies *copies;
};

/* An instance whose name has that last part. */
struct candidate {
	struct instance *instance;
	struct position declared_at;
	struct copy copy;
	bool is_wanted;
	bool is_marked;	    /* gcc says where it is entered */
	bool is_later_part; /* gcc split the function in two, and this is the second half, inlined into the first */
	bool is_claimed;    /* its entry's row has been seen */
};

static void find_last_part(const char *name, char *part, size_t size)
{
	const char *start = name, *end = NULL;
	int depth = 0;

	for (const char *at = name; *at && !starts_with(start, "operator"); at++) {
		if (*at == '<' && !depth++ && at > start)
			end = at;
		depth -= *at == '>' && depth;
		if (!depth && starts_with(at, "::") && at[2] != '<') {
			start = at + 2;
			end = NULL;
		}
	}
	while (end && end > start && end[-1] == ':')
		end--;
	snprintf(part, size, "%.*s", (int)(end ? (size_t)(end - start) : strlen(start)), start);
}

static bool has_last_part(const struct finder *finder, const char *name)
{
	return name && *name == *finder->last_part && starts_with(name, finder->last_part) &&
	       strchr("< ", name[strlen(finder->last_part)]);
}

/* gcc gives no mangled name to a function that other files cannot call. */
static const char *name_of(struct finder *finder, Dwarf_Die *die)
{
	Dwarf_Die declaration = die_declaration(die);
	uint64_t *known = hash_map_put(&finder->names, (uintptr_t)declaration.addr);
	char qualified[QUALIFIED_MAX], *copy;
	const char *name = qualified;

	if (!known || *known)
		return known ? (const char *)*known : NULL;
	if (is_mangled(die_symbol(die)))
		name = demangle_source(die_symbol(die));
	else
		qualified_name(&declaration, false, qualified);
	copy = allocate_for_good(align_up(strlen(name) + 1, sizeof(uint64_t)));
	*known = (uintptr_t)copy;
	return copy ? memcpy(copy, name, strlen(name) + 1) : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(hash, text, strlen(text) + 1);
}

/* A deleting destructor calls the plain one, which has the same declaration. */
static uint64_t identity_of(const struct candidate *candidate)
{
	Dwarf_Die *die = &candidate->instance->die;
	bool is_deleting = *dwarf_diename(die) == '~' && strstr(die_symbol(die), "D0Ev");
	uint64_t place = (uint64_t)candidate->declared_at.line << 32 | (uint32_t)candidate->declared_at.column;
	uint64_t hash = hash_text(hash_text(HASH_SEED, candidate->copy.name), dwarf_diename(die));

	/* Overloads may have one place: clang gives no columns, and all that a macro defines is where it is used. */
	if (is_mangled(die_symbol(die)))
		hash = hash_text(hash, demangle_parameters(die_symbol(die)));
	return hash_bytes(hash_text(hash + is_deleting, file_name(candidate->declared_at.file)), &place, sizeof place) |
	       1;
}

/* The call of a second half is placed at the function's own name, or nowhere. */
static bool is_later_part(const struct unit *unit, const struct vec *earlier, const struct candidate *candidate)
{
	struct position call = instance_called_at(candidate->instance);

	if (call.line && !is_same_position(call, candidate->declared_at))
		return false;
	VEC_EACH(earlier, const struct candidate, other)
		if (other->instance == unit_instance(unit, candidate->instance->parent))
			return other->copy.identity == candidate->copy.identity;
	return false;
}

static bool is_meant(struct finder *finder, const struct candidate *candidate)
{
	const char *symbol = die_symbol(&candidate->instance->die);
	bool names_overload = is_mangled(finder->name) || name_parameters(finder->name);

	if (!finder->means(finder->plain_name, candidate->copy.name))
		return false;
	if (names_overload && is_mangled(symbol))
		return is_mangled(finder->name) ? strcmp(finder->name, symbol) == 0
						: finder->means(finder->name, function_signature(symbol, AS_SOURCE));
	if (names_overload && candidate->copy.kind == COPY_INLINED)
		finder->copies->doubt =
			"its inlined copies are left out; name it in its plain form, with no parameters";
	return !names_overload;
}

static void add_candidate(struct finder *finder, struct unit *unit, struct instance *instance, struct vec *candidates)
{
	Dwarf_Die *die = &instance->die;
	bool is_inlined = instance->parent != NO_INSTANCE;
	struct candidate candidate = {instance, instance_declared_at(instance)};

	candidate.copy = (struct copy){
		.address = instance_entry(unit, instance),
		.die_offset = dwarf_dieoffset(die),
		.unit = (uintptr_t)unit->die.addr,
		.name = name_of(finder, die),
		.kind = is_inlined ? COPY_INLINED : COPY_OUT_OF_LINE,
		.is_external =
			dwarf_hasattr_integrate(die, DW_AT_external) && !dwarf_hasattr_integrate(die, DW_AT_artificial),
	};
	if (!candidate.copy.name) {
		finder->copies->failed = true;
		return;
	}
	candidate.copy.identity = identity_of(&candidate);
	candidate.is_marked = is_inlined && dwarf_hasattr(die, DW_AT_entry_pc);
	candidate.is_later_part = is_inlined && is_later_part(unit, candidates, &candidate);
	candidate.is_wanted = !candidate.is_later_part && is_meant(finder, &candidate);
	finder->copies->failed |= !vec_append(candidates, &candidate, sizeof candidate);
}

static void add_inlined_at(struct finder *finder, struct copy copy, const struct vec *ranges, uintptr_t address)
{
	copy.address = address;
	if (!copy.doubt && flow_jumps_to(finder->module, ranges, address))
		copy.doubt = LOOP_DOUBT;
	copies_add(finder->copies, copy);
}

/* With an address of 0, at all that DWARF or the code's jumps show to be its entries. */
static void add_inlined(struct finder *finder, struct unit *unit, const struct candidate *candidate, uintptr_t address)
{
	struct vec ranges = {0}, starts = {0};
	struct copy copy = candidate->copy;

	finder->copies->failed |= !instance_ranges(unit, candidate->instance, &ranges);
	if (address || candidate->is_marked) {
		add_inlined_at(finder, copy, &ranges, address ? address : copy.address);
	} else {
		bool is_optimised = unit_is_optimised(unit, candidate->instance);

		copy.doubt = is_optimised ? UNMARKED_DOUBT : NULL;
		finder->copies->failed |= !flow_find_starts(finder->module, &ranges, is_optimised, &starts);
		VEC_EACH(&starts, const uintptr_t, start)
			add_inlined_at(finder, copy, &ranges, *start);
	}
	vec_free(&ranges);
	vec_free(&starts);
}

/* Returns the copy that a mark belongs to, or NULL if it is an entry that is known already. */
static const struct candidate *owner_of_mark(const struct unit *unit, const struct vec *candidates, struct row mark)
{
	const struct candidate *owner = NULL;
	uint64_t nearest = UINT64_MAX;
	size_t host;

	VEC_EACH(candidates, struct candidate, candidate) {
		if (candidate->copy.address == mark.address && !candidate->is_claimed &&
		    is_same_position(candidate->declared_at, mark.position)) {
			candidate->is_claimed = true;
			return NULL;
		}
	}
	host = unit_host_at(unit, mark.address);
	VEC_EACH(candidates, const struct candidate, candidate) {
		if (candidate->is_marked && candidate->instance->host == host &&
		    is_same_position(candidate->declared_at, mark.position) &&
		    instance_distance(unit, candidate->instance, mark.address) < nearest) {
			nearest = instance_distance(unit, candidate->instance, mark.address);
			owner = candidate;
		}
	}
	return owner;
}

/* All of a function that a macro defines has one position, and then a statement's mark looks like an entry's. */
static bool has_distinct_marks(const struct unit *unit, struct position position)
{
	bool follows_one = false;

	for (size_t i = 0; i < unit->row_count; i++) {
		struct row row = unit_row(unit, i);
		bool is_one = is_same_position(row.position, position);

		if (row.is_statement && is_one && follows_one)
			return false;
		follows_one = row.is_statement ? is_one : follows_one;
	}
	return position.column;
}

/*
 * When gcc unrolls a loop or duplicates a path, an inlined copy gets several entries and its DIE names one. The line
 * table has them all, each as a statement at the function's name.
 */
static void add_duplicates(struct finder *finder, struct unit *unit, const struct vec *candidates,
			   struct position declared_at)
{
	if (!has_distinct_marks(unit, declared_at))
		return;
	for (size_t i = 0; i < unit->row_count; i++) {
		struct row row = unit_row(unit, i);
		const struct candidate *owner = row.is_statement && is_same_position(row.position, declared_at)
							? owner_of_mark(unit, candidates, row)
							: NULL;

		if (owner && owner->is_wanted)
			add_inlined(finder, unit, owner, row.address);
	}
}

static bool is_first_marked_there(const struct vec *candidates, const struct candidate *candidate)
{
	for (const struct candidate *other = candidates->data; other < candidate; other++)
		if (other->is_wanted && other->is_marked &&
		    is_same_position(other->declared_at, candidate->declared_at))
			return false;
	return candidate->is_marked;
}

static void add_copies(struct finder *finder, struct unit *unit, const struct vec *candidates)
{
	finder->copies->failed |= functions_load(finder->module) != 0;
	VEC_EACH(candidates, const struct candidate, candidate) {
		if (!candidate->is_wanted || finder->copies->failed)
			continue;
		if (candidate->copy.kind == COPY_OUT_OF_LINE)
			copies_add(finder->copies, candidate->copy);
		else
			add_inlined(finder, unit, candidate, 0);
		if (!is_first_marked_there(candidates, candidate))
			continue;
		if (!unit->rows)
			unit_read_rows(unit);
		add_duplicates(finder, unit, candidates, candidate->declared_at);
	}
}

static void visit_unit(struct unit_search *search, Dwarf_Die *die)
{
	struct finder *finder = (struct finder *)search;
	struct unit unit = {finder->module, *die};
	struct vec candidates = {0};

	finder->copies->failed |= !unit_read_instances(&unit);
	VEC_EACH(&unit.instances, struct instance, instance) {
		if (!has_last_part(finder, instance->name))
			continue;
		if (instance->has_code)
			add_candidate(finder, &unit, instance, &candidates);
		if (instance->parent == NO_INSTANCE)
			search_follow(search, &instance->die);
	}
	if (candidates.size)
		add_copies(finder, &unit, &candidates);
	vec_free(&candidates);
}

void find_function_copies(struct module *module, const char *name, bool abridged, struct copies *copies)
{
	struct finder finder = {{visit_unit}, module, name, abridged ? name_may_mean : name_means, .copies = copies};
	Dwarf *dwarf = module_dwarf(module);

	snprintf(finder.plain_name, sizeof finder.plain_name, "%s", demangle_source(name));
	if (name_parameters(finder.plain_name))
		*(char *)name_parameters(finder.plain_name) = 0;
	find_last_part(finder.plain_name, finder.last_part, sizeof finder.last_part);
	if (!dwarf || !*finder.last_part)
		return;
	search_units_by_name(dwarf, finder.last_part, &finder.search);
	copies->failed |= finder.search.failed;
	if (finder.search.lacks_units)
		copies->doubt = MISSING_UNITS_DOUBT;
	hash_map_free(&finder.names);
}
