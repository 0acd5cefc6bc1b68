#include "source/copies/line_copies.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

#include "base/util.h"
#include "core/modules/find_functions.h"
#include "source/copies/unit.h"
#include "source/copies/unit_search.h"
#include "source/debug_info.h"

struct finder {
	struct unit_search search; /* first, for the visitor */
	struct module *module;
	char file[PATH_MAX];
	int line;
	struct copies *copies;

	struct unit unit;
	const char *last_file; /* the last of the unit's that was looked at, and its identity */
	uint64_t last_identity;
};

/* A stretch of the line's code. */
struct stretch {
	struct code_range range;
	uint64_t identity;
	size_t owner; /* an instance */
	int column;
};

void simplify_path(char *path)
{
	char *start = path + (*path == '/'), *to = start;

	for (const char *from = start; *from; from += strspn(from, "/")) {
		size_t length = strcspn(from, "/");

		if (length == 2 && starts_with(from, "..")) {
			while (to > start && *--to != '/')
				;
		} else if (length > 1 || (length && *from != '.')) {
			if (to > start)
				*to++ = '/';
			to = (char *)memmove(to, from, length) + length;
		}
		from += length;
	}
	*to = 0;
}

bool path_ends_with(const char *path, const char *tail)
{
	size_t length = strlen(path), tail_length = strlen(tail);

	return length >= tail_length && strcmp(path + length - tail_length, tail) == 0 &&
	       (length == tail_length || path[length - tail_length - 1] == '/');
}

/* Returns 0 unless it is a file that the target means. */
static uint64_t identity_of(struct finder *finder, const char *file)
{
	Dwarf_Attribute attribute;
	const char *folder;
	char path[PATH_MAX];

	if (file == finder->last_file)
		return finder->last_identity;
	finder->last_file = file;
	finder->last_identity = 0;
	if (strcmp(file_name(file), file_name(finder->file)) != 0)
		return 0;
	folder = dwarf_formstring(dwarf_attr_integrate(&finder->unit.die, DW_AT_comp_dir, &attribute));
	/* libdw has put the folder first already, for a file that lies right in it. */
	if (*file == '/' || !folder || (starts_with(file, folder) && file[strlen(folder)] == '/'))
		snprintf(path, sizeof path, "%s", file);
	else
		snprintf(path, sizeof path, "%s/%s", folder, file);
	simplify_path(path);
	if (path_ends_with(path, finder->file))
		finder->last_identity = hash_bytes(HASH_SEED + finder->line, path, strlen(path)) | 1;
	return finder->last_identity;
}

static void add_stretch(struct finder *finder, struct vec *stretches, struct stretch stretch)
{
	finder->copies->failed |= !vec_append(stretches, &stretch, sizeof stretch);
}

static void note_later_line(struct copies *copies, unsigned line)
{
	copies->next_line = copies->next_line ? MIN(copies->next_line, line) : line;
}

/* Where there are marks, only they count, and their ranges may be empty. */
static void gather_rows(struct finder *finder, struct vec *stretches)
{
	const struct unit *unit = &finder->unit;

	for (size_t i = 0; i + 1 < unit->row_count; i++) {
		struct row row = unit_row(unit, i);
		uint64_t identity = row.is_end ? 0 : identity_of(finder, row.position.file);
		struct code_range range;

		if (!identity)
			continue;
		finder->copies->has_file = true;
		if (row.is_statement && row.position.line > finder->line)
			note_later_line(finder->copies, row.position.line);
		range = (struct code_range){row.address, unit_row(unit, i + 1).address};
		if (row.position.line == finder->line && (unit->has_marks ? row.is_statement : range.start < range.end))
			add_stretch(finder, stretches,
				    (struct stretch){range, identity, .column = row.position.column});
	}
}

static void add_copy(struct finder *finder, const struct stretch *stretch, uintptr_t address, const char *doubt)
{
	struct instance *owner = unit_instance(&finder->unit, stretch->owner);
	bool is_entry = owner->parent == NO_INSTANCE && address == instance_entry(&finder->unit, owner);

	copies_add(finder->copies, (struct copy){.address = address,
						 .identity = stretch->identity,
						 .die_offset = dwarf_dieoffset(&owner->die),
						 .unit = (uintptr_t)finder->unit.die.addr,
						 .doubt = doubt,
						 .kind = is_entry ? COPY_OUT_OF_LINE : COPY_OF_LINE});
}

/*
 * A mark may have the address of code that belongs to a callee or a caller. So its owner is the nearest instance whose
 * source can have the line, and of those the one that is declared last.
 */
static size_t owner_of_mark(struct finder *finder, size_t host, uintptr_t address)
{
	const struct unit *unit = &finder->unit;
	uint64_t nearest = UINT64_MAX;
	size_t owner = host;
	int latest = 0;

	for (size_t i = host; i < VEC_COUNT(&unit->instances, struct instance); i++) {
		struct instance *instance = unit_instance(unit, i);
		struct position declared;
		uint64_t away;

		if (instance->host != host || !instance->has_code)
			continue;
		declared = instance_declared_at(instance);
		if (declared.line > finder->line || !identity_of(finder, declared.file) ||
		    instance_called_at(instance).line == finder->line)
			continue;
		away = instance_distance(unit, instance, address);
		if (away < nearest || (away == nearest && declared.line >= latest)) {
			nearest = away;
			latest = declared.line;
			owner = i;
		}
	}
	return owner;
}

/* An inlined copy of a function is marked at its name, and the copy that is called at its opening brace. */
static bool opens_function_named_at(const struct finder *finder, const struct stretch *mark, size_t host, int column)
{
	struct instance *instance = unit_instance(&finder->unit, host);
	struct position declared = instance_declared_at(instance);

	return mark->range.start == instance_entry(&finder->unit, instance) && declared.line == finder->line &&
	       declared.column == column;
}

static void add_marked(struct finder *finder, const struct vec *marks)
{
	uintptr_t opened = 0;
	int first = INT_MAX;

	VEC_EACH(marks, const struct stretch, mark)
		first = MIN(first, mark->column);
	VEC_EACH(marks, struct stretch, mark) {
		size_t host = unit_host_at(&finder->unit, mark->range.start);
		bool opens = host != NO_INSTANCE && opens_function_named_at(finder, mark, host, first);

		if (host == NO_INSTANCE || (opens ? opened == mark->range.start : mark->column != first))
			continue;
		opened = opens ? mark->range.start : opened;
		mark->owner = owner_of_mark(finder, host, mark->range.start);
		add_copy(finder, mark, mark->range.start, NULL);
	}
}

static size_t innermost_at(const struct unit *unit, uintptr_t address)
{
	size_t owner = unit_host_at(unit, address);

	for (size_t i = owner; i < VEC_COUNT(&unit->instances, struct instance); i++)
		if (unit_instance(unit, i)->parent == owner &&
		    dwarf_haspc(&unit_instance(unit, i)->die, address - unit->module->bias) > 0)
			owner = i;
	return owner;
}

/* A line that only calls an inlined function has no row of its own. */
static void gather_inlined_calls(struct finder *finder, struct vec *stretches)
{
	struct vec ranges = {0};

	VEC_EACH(&finder->unit.instances, struct instance, instance) {
		struct position call;

		if (!instance->has_code || instance->parent == NO_INSTANCE)
			continue;
		call = instance_called_at(instance);
		if (call.line != finder->line || !identity_of(finder, call.file))
			continue;
		ranges.size = 0;
		finder->copies->failed |= !instance_ranges(&finder->unit, instance, &ranges);
		VEC_EACH(&ranges, const struct code_range, range)
			add_stretch(finder, stretches,
				    (struct stretch){*range, identity_of(finder, call.file), instance->parent});
	}
	vec_free(&ranges);
}

static int by_owner(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->owner, ((const struct stretch *)b)->owner);
}

static void add_starts(struct finder *finder, const struct stretch *stretch, const struct vec *ranges)
{
	bool is_optimised = unit_is_optimised(&finder->unit, unit_instance(&finder->unit, stretch->owner));
	struct vec starts = {0};

	finder->copies->failed |= !flow_find_starts(finder->module, ranges, is_optimised, &starts);
	VEC_EACH(&starts, const uintptr_t, start)
		add_copy(finder, stretch, *start, is_optimised ? UNMARKED_DOUBT : NULL);
	vec_free(&starts);
}

static void add_unmarked(struct finder *finder, struct vec *stretches)
{
	struct vec ranges = {0};
	const struct stretch *end;

	VEC_EACH(stretches, struct stretch, stretch)
		stretch->owner = innermost_at(&finder->unit, stretch->range.start);
	gather_inlined_calls(finder, stretches);
	finder->copies->failed |= !vec_sort(stretches, sizeof(struct stretch), by_owner);
	end = VEC_AT(stretches, const struct stretch, VEC_COUNT(stretches, struct stretch));
	VEC_EACH(stretches, const struct stretch, stretch) {
		finder->copies->failed |= !vec_append(&ranges, &stretch->range, sizeof stretch->range);
		if (stretch + 1 < end && stretch[1].owner == stretch->owner)
			continue;
		if (stretch->owner != NO_INSTANCE)
			add_starts(finder, stretch, &ranges);
		ranges.size = 0;
	}
	vec_free(&ranges);
}

static void visit_unit(struct unit_search *search, Dwarf_Die *die)
{
	struct finder *finder = (struct finder *)search;
	struct vec stretches = {0};

	finder->unit = (struct unit){finder->module, *die};
	finder->last_file = NULL;
	unit_read_rows(&finder->unit);
	gather_rows(finder, &stretches);
	if (stretches.size || !finder->unit.has_marks) {
		if (functions_load(finder->module) || !unit_read_instances(&finder->unit))
			finder->copies->failed = true;
		else if (finder->unit.has_marks)
			add_marked(finder, &stretches);
		else
			add_unmarked(finder, &stretches);
	}
	vec_free(&stretches);
}

void find_line_copies(struct module *module, const char *file, unsigned line, struct copies *copies)
{
	struct finder finder = {{visit_unit}, module, .line = (int)line, .copies = copies};
	Dwarf *dwarf = module_dwarf(module);

	snprintf(finder.file, sizeof finder.file, "%s", file);
	simplify_path(finder.file);
	if (!dwarf || !*file_name(finder.file))
		return;
	search_units_by_file(dwarf, file_name(finder.file), &finder.search);
	copies->failed |= finder.search.failed;
	if (finder.search.lacks_units)
		copies->doubt = MISSING_UNITS_DOUBT;
}
