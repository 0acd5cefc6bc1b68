#include "source/go/copies.h"

#include <limits.h>
#include <stdio.h>

#include "base/sparse_memory.h"
#include "core/go/go_symbols.h"
#include "core/modules/find_functions.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"
#include "core/resolve/go_rules.h"
#include "source/copies/code_flow.h"
#include "source/copies/line_copies.h"
#include "source/go/names.h"

#define INLINED_MAX (1 << 20) /* calls in one function */
#define INSTRUCTION_BYTES 16

#define INLINED_DOUBT                                                                                        \
	"Go has inlined it, and keeps no exact record of where, so its calls may be miscounted; build with " \
	"-gcflags=all=-l"

/* A function, with the calls that were inlined into it. Those are numbered, each after its caller, and -1 is itself. */
struct host {
	struct module *module;
	struct go_function function;
	int32_t call_count;
	struct vec callers; /* of int32_t, for each call */
	struct copies *copies;
};

static int32_t count_calls(const struct go_table *table, const struct go_function *function)
{
	int32_t count = 0;

	for (struct go_run run = go_runs(table, function, GO_INLINED); go_next_run(&run);)
		count = MAX(count, MIN(run.value, INLINED_MAX) + 1);
	return count;
}

static bool enter_host(struct host *host, uint32_t index)
{
	host->callers.size = 0;
	if (!go_function_get(&host->module->go, index, &host->function))
		return false;
	host->call_count = count_calls(&host->module->go, &host->function);
	return true;
}

static bool find_callers(struct host *host)
{
	const struct go_table *table = &host->module->go;

	for (int32_t call = VEC_COUNT(&host->callers, int32_t); call < host->call_count; call++) {
		struct go_inlined inlined;
		int32_t caller = go_inlined_get(table, &host->function, call, &inlined)
					 ? go_value_at(table, &host->function, GO_INLINED, inlined.mark)
					 : -1;

		caller = caller < call ? caller : -1;
		if (!vec_append(&host->callers, &caller, sizeof caller))
			return !(host->copies->failed = true);
	}
	host->copies->failed |= functions_load(host->module) != 0;
	return !host->copies->failed;
}

static int32_t caller_of(const struct host *host, int32_t call)
{
	return call >= 0 && call < host->call_count ? *VEC_AT(&host->callers, int32_t, call) : -1;
}

static void add_range(struct host *host, struct vec *ranges, uintptr_t start, uintptr_t end)
{
	host->copies->failed |= !vec_append(ranges, &(struct code_range){start, end}, sizeof(struct code_range));
}

static void add_starts(struct host *host, struct copy copy, const struct vec *ranges)
{
	struct vec starts = {0};

	host->copies->failed |= !flow_find_starts(host->module, ranges, true, &starts);
	VEC_EACH(&starts, const uintptr_t, start) {
		copy.address = *start;
		if (copy.kind == COPY_OF_LINE && *start == host->function.start)
			copies_add(host->copies, (struct copy){*start, copy.identity, .kind = COPY_OUT_OF_LINE});
		else
			copies_add(host->copies, copy);
	}
	vec_free(&starts);
}

/* The compiler marks a call with a nop, unless another instruction of that line can serve, wherever that may lie. */
static void add_inlined(struct host *host, int32_t call, const struct go_inlined *inlined, struct copy copy)
{
	struct code_view mark = module_text(host->module, inlined->mark, INSTRUCTION_BYTES);
	struct vec ranges = {0};

	copy.kind = COPY_INLINED;
	copy.doubt = INLINED_DOUBT;
	copy.address = inlined->mark;
	if (mark.size && arch_padding(mark)) {
		copies_add(host->copies, copy);
		return;
	}
	for (struct go_run run = go_runs(&host->module->go, &host->function, GO_INLINED); go_next_run(&run);) {
		int32_t inner = run.value;

		while (inner > call)
			inner = caller_of(host, inner);
		if (inner == call)
			add_range(host, &ranges, run.start, run.end);
	}
	add_starts(host, copy, &ranges);
	vec_free(&ranges);
}

static uint64_t identity_of(const char *name)
{
	char room[NAME_MAX_SIZE];

	name = go_generic_name(name, room);
	return hash_bytes(HASH_SEED, name, strlen(name)) | 1;
}

bool go_name_copy(const char *name, struct copy *copy)
{
	char room[NAME_MAX_SIZE], *kept;

	*copy = (struct copy){.identity = identity_of(name), .name = go_generic_name(name, room), .is_external = true};
	if (copy->name != room)
		return true;
	kept = allocate_for_good(align_up(strlen(room) + 1, sizeof(uint64_t)));
	copy->name = kept ? memcpy(kept, room, strlen(room) + 1) : NULL;
	return kept;
}

static bool is_hidden_wrapper(const struct host *host)
{
	const struct function *function = function_at(host->module, host->function.start);

	return function && go_symbol_is_wrapper(symbol_get(host->module, function->symbol).elf);
}

/* A wrapper only passes on a call that is counted where it arrives. */
static bool is_meant(const char *written, const char *name, bool is_wrapper, bool loosely)
{
	return !(is_wrapper && (loosely || go_type_arguments(name))) && go_name_means(written, name, loosely);
}

static void add_function(struct host *host, const char *written, bool loosely)
{
	const struct go_function *function = &host->function;
	struct go_inlined inlined;
	struct copy copy;

	if (is_meant(written, function->name, function->is_wrapper, loosely) && find_callers(host) &&
	    !is_hidden_wrapper(host)) {
		host->copies->failed |= !go_name_copy(function->name, &copy);
		copy.address = function->start;
		copies_add(host->copies, copy);
	}
	for (int32_t call = 0; call < host->call_count; call++) {
		if (!go_inlined_get(&host->module->go, function, call, &inlined) ||
		    !is_meant(written, inlined.name, inlined.is_wrapper, loosely) || !find_callers(host))
			continue;
		host->copies->failed |= !go_name_copy(inlined.name, &copy);
		add_inlined(host, call, &inlined, copy);
	}
}

void find_go_function_copies(struct module *module, const char *name, bool loosely, struct copies *copies)
{
	struct host host = {module, .copies = copies};

	for (uint32_t i = 0; i < module->go.count && !copies->failed; i++)
		if (enter_host(&host, i))
			add_function(&host, name, loosely);
	vec_free(&host.callers);
}

/* Returns whether the name is new. */
static bool note_name(struct host *host, struct hash_map *seen, const char *name)
{
	uint64_t *place = hash_map_put(seen, identity_of(name));

	host->copies->failed |= !place;
	return place && !(*place)++;
}

void find_go_only_inlined(struct module *module, struct pattern glob, struct copies *copies)
{
	struct host host = {module, .copies = copies};
	struct hash_map seen = {0};
	struct go_inlined inlined;
	struct copy copy;

	for (uint32_t i = 0; i < module->go.count; i++)
		if (go_function_get(&module->go, i, &host.function) && !host.function.is_wrapper)
			note_name(&host, &seen, host.function.name);
	for (uint32_t i = 0; i < module->go.count && !copies->failed; i++) {
		int32_t count = enter_host(&host, i) ? host.call_count : 0;

		for (int32_t call = 0; call < count && go_inlined_get(&module->go, &host.function, call, &inlined);
		     call++) {
			if (inlined.is_wrapper || !note_name(&host, &seen, inlined.name) ||
			    !pattern_matches(glob, inlined.name))
				continue;
			copies->failed |= !go_name_copy(inlined.name, &copy);
			copy.address = inlined.mark;
			copy.kind = COPY_INLINED;
			copies_add(copies, copy);
		}
	}
	hash_map_free(&seen);
}

bool go_function_is_inlined(const struct module *module, const char *name)
{
	static struct hash_map inlined_names;
	static const struct module *known;
	struct go_function function;
	struct go_inlined inlined;

	if (known != module)
		hash_map_free(&inlined_names);
	for (uint32_t i = 0; known != module && i < module->go.count; i++) {
		int32_t count = go_function_get(&module->go, i, &function) ? count_calls(&module->go, &function) : 0;

		for (int32_t call = 0; call < count && go_inlined_get(&module->go, &function, call, &inlined); call++) {
			uint64_t *place = hash_map_put(&inlined_names, identity_of(inlined.name));

			if (!place)
				return true;
			*place = true;
		}
	}
	known = module;
	return hash_map_get(&inlined_names, identity_of(name));
}

bool go_has_inlined(const struct module *module)
{
	struct go_function function;

	for (uint32_t i = 0; i < module->go.count; i++)
		if (go_function_get(&module->go, i, &function) && !function.is_wrapper &&
		    !go_is_system_code(&function) && count_calls(&module->go, &function))
			return true;
	return false;
}

struct wanted_line {
	char file[PATH_MAX];
	int32_t line;
};

/* Returns 0 unless it is a file that the target means. */
static uint64_t file_identity(const struct host *host, const struct wanted_line *wanted, int32_t file)
{
	const char *path = go_file_name(&host->module->go, &host->function, file);

	return path_ends_with(path, wanted->file) ? hash_bytes(HASH_SEED + wanted->line, path, strlen(path)) | 1 : 0;
}

static bool has_file(const struct host *host, const struct wanted_line *wanted)
{
	for (struct go_run run = go_runs(&host->module->go, &host->function, GO_FILE); go_next_run(&run);)
		if (file_identity(host, wanted, run.value))
			return true;
	return false;
}

/* Code of the line, in one call. */
struct stretch {
	struct code_range range;
	uint64_t identity;
	int32_t call;
};

static void add_stretch(struct host *host, struct vec *stretches, struct stretch stretch)
{
	host->copies->failed |= !vec_append(stretches, &stretch, sizeof stretch);
}

/* The code of an inlined call belongs to the line that makes it too. */
static void add_to_callers(struct host *host, const struct wanted_line *wanted, struct code_range range, int32_t call,
			   struct vec *stretches)
{
	const struct go_table *table = &host->module->go;

	for (struct go_inlined inlined; go_inlined_get(table, &host->function, call, &inlined);) {
		uint64_t identity = 0;

		call = caller_of(host, call);
		if (go_value_at(table, &host->function, GO_LINE, inlined.mark) == wanted->line)
			identity =
				file_identity(host, wanted, go_value_at(table, &host->function, GO_FILE, inlined.mark));
		if (identity)
			add_stretch(host, stretches, (struct stretch){range, identity, call});
	}
}

static void gather_stretches(struct host *host, const struct wanted_line *wanted, struct vec *stretches)
{
	const struct go_table *table = &host->module->go;
	struct copies *copies = host->copies;
	uintptr_t start = host->function.start;
	uint64_t of_start = file_identity(host, wanted, go_value_at(table, &host->function, GO_FILE, start));

	/* A function with no frame has no code for the line that declares it. */
	if (of_start && host->function.first_line == (uint32_t)wanted->line)
		add_stretch(host, stretches, (struct stretch){{start, start + 1}, of_start, -1});
	for (struct go_run line = go_runs(table, &host->function, GO_LINE); go_next_run(&line);) {
		uint64_t identity =
			file_identity(host, wanted, go_value_at(table, &host->function, GO_FILE, line.start));

		if (identity && line.value > wanted->line &&
		    (!copies->next_line || (unsigned)line.value < copies->next_line))
			copies->next_line = line.value;
		if (identity && line.value == wanted->line)
			add_stretch(host, stretches,
				    (struct stretch){{line.start, line.end},
						     identity,
						     go_value_at(table, &host->function, GO_INLINED, line.start)});
	}
	for (struct go_run run = go_runs(table, &host->function, GO_INLINED); stretches->size && go_next_run(&run);)
		add_to_callers(host, wanted, (struct code_range){run.start, run.end}, run.value, stretches);
}

static int by_call(const void *a, const void *b)
{
	return COMPARE(((const struct stretch *)a)->call, ((const struct stretch *)b)->call);
}

static void add_line(struct host *host, const struct wanted_line *wanted)
{
	struct vec stretches = {0}, ranges = {0};
	size_t count;

	host->copies->has_file = true;
	gather_stretches(host, wanted, &stretches);
	host->copies->failed |= !vec_sort(&stretches, sizeof(struct stretch), by_call);
	count = VEC_COUNT(&stretches, struct stretch);
	VEC_EACH(&stretches, const struct stretch, stretch) {
		add_range(host, &ranges, stretch->range.start, stretch->range.end);
		if (--count && stretch[1].call == stretch->call)
			continue;
		add_starts(host, (struct copy){0, stretch->identity, .doubt = UNMARKED_DOUBT, .kind = COPY_OF_LINE},
			   &ranges);
		ranges.size = 0;
	}
	vec_free(&stretches);
	vec_free(&ranges);
}

void find_go_line_copies(struct module *module, const char *file, unsigned line, struct copies *copies)
{
	struct wanted_line wanted = {.line = (int32_t)line};
	struct host host = {module, .copies = copies};

	snprintf(wanted.file, sizeof wanted.file, "%s", file);
	simplify_path(wanted.file);
	for (uint32_t i = 0; *wanted.file && i < module->go.count && !copies->failed; i++)
		if (enter_host(&host, i) && has_file(&host, &wanted) && find_callers(&host) &&
		    !is_hidden_wrapper(&host))
			add_line(&host, &wanted);
	vec_free(&host.callers);
}
