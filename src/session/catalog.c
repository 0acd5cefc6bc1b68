#include "session/catalog.h"

#include "base/sparse_memory.h"
#include "query/complaint.h"
#include "query/exclude.h"
#include "session/layout.h"

const char catalog_no_name[] = "?";

bool catalog_start(struct catalog *catalog, const struct options *options)
{
	*catalog = (struct catalog){.options = options};
	catalog->functions = map_sparse(FUNCTIONS_MAX * sizeof *catalog->functions);
	catalog->targets = map_sparse((TARGETS_MAX + SPEC_UNTIL) * sizeof *catalog->targets);
	catalog->questions = map_sparse((QUESTIONS_MAX + 1) * sizeof *catalog->questions);
	return (catalog->functions && catalog->targets && catalog->questions) || complain("out of memory");
}

static const char *copy_string(const char *text)
{
	size_t size = strlen(text) + 1;
	char *copy = allocate_for_good(align_up(size, sizeof(uint64_t)));

	return copy ? memcpy(copy, text, size) : "?";
}

const char *catalog_string(struct catalog *catalog, const char *text)
{
	uint64_t *known = hash_map_put(&catalog->strings, hash_long(HASH_SEED, text, strlen(text)) | 1);

	if (known && !*known)
		*known = (uintptr_t)copy_string(text);
	return known ? (const char *)*known : "?";
}

static int find_or_add(struct catalog *catalog, size_t spec, const struct probe_site *site, uint64_t build)
{
	uint64_t key = hash_bytes(build, &site->module_address, sizeof site->module_address) | 1, *known;
	uint32_t index = catalog->function_count;

	if (hash_map_get(&catalog->indexes, key))
		return (int)hash_map_get(&catalog->indexes, key) - 1;
	known = index < FUNCTIONS_MAX ? hash_map_put(&catalog->indexes, key) : NULL;
	if (!known)
		return -1;
	catalog->functions[index] = (struct listed_function){
		.address = site->module_address,
		.module = catalog_string(catalog, site->module),
		.name = site->name == catalog_no_name ? catalog_no_name : copy_string(site->name),
		.spec = spec,
	};
	*known = index + 1;
	STORE(catalog->function_count, index + 1);
	return (int)index;
}

int catalog_admit(struct catalog *catalog, size_t spec, const struct probe_site *site, uint64_t build)
{
	enum spec_role role = VEC_AT(&catalog->options->specs, struct spec, spec)->role;
	int index;

	STORE(catalog->targets[spec].matched, true);
	if (role == SPEC_TARGET && is_excluded(catalog->options, site))
		return -1;
	index = find_or_add(catalog, spec, site, role == SPEC_TARGET ? build : hash_bytes(build, &role, sizeof role));
	if (index < 0) {
		catalog_note_partial(catalog, spec,
				     "some matches were left out: a session holds at most 262,144 functions");
		return -1;
	}
	catalog->functions[index].exact |=
		!target_is_glob(&VEC_AT(&catalog->options->specs, struct spec, spec)->target);
	return catalog->functions[index].spec == spec ? index : -1;
}

const struct listed_function *catalog_named(const struct catalog *catalog, uint32_t function)
{
	if (LOAD(catalog->functions[function].name) == catalog_no_name)
		catalog->write_name(function);
	return &catalog->functions[function];
}

void catalog_note_name(struct catalog *catalog, uint32_t function, const char *name)
{
	STORE(catalog->functions[function].name, copy_string(name));
}

void catalog_note(struct catalog *catalog, uint32_t function, enum probe_method method, const char *reason)
{
	struct listed_function *listed = &catalog->functions[function];

	listed->method = method;
	if (reason && !listed->reason)
		STORE(listed->reason, catalog_string(catalog, reason));
}

void catalog_note_doubt(struct catalog *catalog, uint32_t function, const char *doubt)
{
	if (doubt && !catalog->functions[function].doubt)
		STORE(catalog->functions[function].doubt, doubt);
}

void catalog_note_entry_only(struct catalog *catalog, uint32_t function, const char *why)
{
	STORE(catalog->functions[function].entry_only, why);
}

void catalog_note_fault(struct catalog *catalog, size_t spec, const char *why)
{
	STORE(catalog->targets[spec].fault, catalog_string(catalog, why));
}

void catalog_note_partial(struct catalog *catalog, size_t spec, const char *why)
{
	catalog_note_fault(catalog, spec, why);
	STORE(catalog->targets[spec].is_partial, true);
}

void catalog_note_aliases(struct catalog *catalog, uint32_t function, const char *lines)
{
	if (!catalog->functions[function].aliases)
		STORE(catalog->functions[function].aliases, copy_string(lines));
}

static bool has_matched(const struct target_state *target)
{
	return LOAD(target->matched);
}

static bool has_site(const struct target_state *target)
{
	return LOAD(target->has_site);
}

/* For any of the targets, and for those of --under and --until. */
static bool holds_for_enough(const struct catalog *catalog, bool (*holds)(const struct target_state *target))
{
	bool any = !options_spec_count(catalog->options);

	for (size_t i = 0; i < options_spec_count(catalog->options); i++)
		if (VEC_AT(&catalog->options->specs, struct spec, i)->role == SPEC_TARGET)
			any |= holds(&catalog->targets[i]);
		else if (!holds(&catalog->targets[i]))
			return false;
	return any;
}

bool catalog_matched(const struct catalog *catalog)
{
	return holds_for_enough(catalog, has_matched);
}

bool catalog_is_refused(const struct catalog *catalog)
{
	return LOAD(catalog->refusal) && catalog_matched(catalog) && !holds_for_enough(catalog, has_site);
}

const struct compiled *catalog_question(const struct catalog *catalog, uint32_t index)
{
	return index && index <= LOAD(catalog->question_count) ? &catalog->questions[index] : NULL;
}

static uint64_t hash_of(const struct compiled *compiled)
{
	uint64_t hash = hash_bytes(HASH_SEED, compiled->question, compiled->question->size);

	for (const struct column *column = compiled->columns; column < compiled->columns + compiled->column_count;
	     column++) {
		hash = hash_bytes(hash, column->name, strlen(column->name) + 1);
		hash = hash_bytes(hash, (uintptr_t[]){(uintptr_t)column->type, column->member_count},
				  2 * sizeof(uintptr_t));
	}
	return hash | 1;
}

uint32_t catalog_add_question(struct catalog *catalog, const struct compiled *compiled)
{
	uint64_t *known = catalog->question_count < QUESTIONS_MAX
				  ? hash_map_put(&catalog->question_indexes, hash_of(compiled))
				  : NULL;
	size_t question_bytes = compiled->question->size,
	       column_bytes = compiled->column_count * sizeof *compiled->columns;
	char *copy = known && !*known ? allocate_for_good(question_bytes + column_bytes) : NULL;

	if (copy) {
		*known = catalog->question_count + 1;
		catalog->questions[*known] = (struct compiled){
			memcpy(copy, compiled->question, question_bytes),
			memcpy(copy + question_bytes, compiled->columns, column_bytes), compiled->column_count};
		STORE(catalog->question_count, *known);
	}
	return known ? *known : 0;
}
