#include "core/modules/symbols.h"

#include "base/clone_suffix.h"
#include "base/util.h"

#define LOOKUPS_BEFORE_INDEX 8
#define GNU_HASH_SEED 5381
#define GNU_HASH_FACTOR 33

bool symbol_is_function(const struct module *module, struct symbol symbol)
{
	/* .symtab repeats versioned exports as name@VERSION. Go's functions are named by its own table. */
	return has_function_type(symbol.elf) && *symbol.name &&
	       (symbol.exported ? !go_table_holds(&module->go, module->bias + symbol.elf->st_value)
				: !strchr(symbol.name, '@')) &&
	       module_segment(module, module->bias + symbol.elf->st_value, PF_X);
}

/* A function's clones share its bucket. */
static uint32_t bucket_of(const char *name, uint32_t count)
{
	size_t stem;

	clone_kind(name, &stem);
	return (uint64_t)hash_word(hash_long(HASH_SEED, name, stem)) * count >> 32;
}

/* The index is a first symbol for each bucket, then a next one for each symbol. */
static void build_index(struct module *module)
{
	uint32_t count = symbol_count(module);
	uint32_t *first = vec_grow(&module->name_index, 2 * sizeof *first * count);

	for (uint32_t number = count - 1; first && number; number--) {
		uint32_t bucket = bucket_of(symbol_get(module, number).name, count);

		__builtin_prefetch(symbol_get(module, number - SYMBOLS_AHEAD).name);
		first[count + number] = first[bucket];
		first[bucket] = number;
	}
}

/* Without the index: the next symbol whose name starts with all that this has before any suffix. */
static uint32_t next_alike(const struct module *module, const char *name, uint32_t number)
{
	size_t length = strcspn(name + !!*name, ".") + !!*name;
	uint32_t first = 0;

	for (const struct symbol_table *table = module->tables; table <= &module->tables[LOCAL]; table++) {
		for (uint32_t i = MAX(number + 1, first) - first; i < table->count; i++) {
			size_t at = table->symbols[i].st_name;

			if (at + length < table->strings_size &&
			    (!length || table->strings[at + length - 1] == name[length - 1]) &&
			    memcmp(table->strings + at, name, length) == 0)
				return first + i;
		}
		first += table->count;
	}
	return 0;
}

static uint32_t next_candidate(const struct module *module, const char *name, uint32_t number)
{
	const uint32_t *index = module->name_index.data;
	uint32_t count = symbol_count(module);

	if (!module->name_index.size)
		return next_alike(module, name, number);
	return index[number ? count + number : bucket_of(name, count)];
}

static void count_lookup(struct module *module)
{
	if (module->opened && symbol_count(module) && ++module->lookups == LOOKUPS_BEFORE_INDEX)
		build_index(module);
}

void symbols_expect_many_lookups(struct module *module)
{
	module->lookups = MAX(module->lookups, LOOKUPS_BEFORE_INDEX - 1);
}

uint32_t symbol_find_kin(struct module *module, const char *name, uint32_t number)
{
	if (!number)
		count_lookup(module);
	return next_candidate(module, name, number);
}

/* The exports that may have a name: those below `unsorted`, and those from `first` up to `end`. */
struct candidates {
	uint32_t unsorted, first, end;
};

static struct candidates candidates_for(const struct module *module, const char *name)
{
	const struct gnu_hash *table = &module->gnu_hash;
	uint32_t hash = GNU_HASH_SEED, count = module->tables[EXPORTED].count, first, last;

	if (!table->buckets)
		return (struct candidates){count};
	while (*name)
		hash = hash * GNU_HASH_FACTOR + (uint8_t)*name++;
	first = last = table->buckets[hash % table->bucket_count];
	if (first < table->first || first >= count)
		return (struct candidates){table->first};
	while (last + 1 < count && !(table->buckets[(size_t)table->bucket_count + last - table->first] & 1))
		last++;
	return (struct candidates){table->first, first, last + 1};
}

static uint32_t search_exports(const struct module *module, const char *name, uint32_t first, uint32_t end,
			       bool defined)
{
	const struct symbol_table *table = &module->tables[EXPORTED];

	for (uint32_t number = first; number < end; number++)
		if ((table->symbols[number].st_shndx != SHN_UNDEF) == defined &&
		    strcmp(symbol_name(table, &table->symbols[number]), name) == 0)
			return number;
	return 0;
}

static uint32_t next_dynamic(const struct module *module, const char *name, uint32_t number, bool defined)
{
	struct candidates all = candidates_for(module, name);

	return search_exports(module, name, number + 1, all.unsorted, defined)
		       ?: search_exports(module, name, MAX(number + 1, all.first), all.end, defined);
}

static bool is_defined_as(struct symbol symbol, const char *name)
{
	return symbol.elf->st_shndx != SHN_UNDEF && strcmp(symbol.name, name) == 0;
}

uint32_t symbol_find_export(struct module *module, const char *name, uint32_t number)
{
	if (module->gnu_hash.buckets || !module->opened)
		return next_dynamic(module, name, number, true);
	while ((number = symbol_find_kin(module, name, number)) && symbol_get(module, number).exported)
		if (is_defined_as(symbol_get(module, number), name))
			return number;
	return 0;
}

uint32_t symbol_find(struct module *module, const char *name, uint32_t number)
{
	uint32_t exports = module->tables[EXPORTED].count;

	if (!number || number < exports) {
		number = symbol_find_export(module, name, number);
		if (number || !module->tables[LOCAL].count)
			return number;
		count_lookup(module);
		number = module->name_index.size || !exports ? 0 : exports - 1;
	}
	while ((number = next_candidate(module, name, number)))
		if (number >= exports && is_defined_as(symbol_get(module, number), name))
			break;
	return number;
}

uintptr_t symbol_export(struct module *module, const char *name)
{
	for (uint32_t number = 0; (number = symbol_find_export(module, name, number));)
		if (!symbol_is_old(module, symbol_get(module, number)))
			return module->bias + symbol_get(module, number).elf->st_value;
	return 0;
}

bool symbol_is_imported(const struct module *module, const char *name)
{
	return next_dynamic(module, name, 0, false);
}

bool symbol_is_old(const struct module *module, struct symbol symbol)
{
	return symbol.exported && module->version_indexes && module->version_indexes[symbol.number] & VERSION_HIDDEN;
}

/* The linker makes a hidden symbol local, and lists it under a file with no name, or keeps its visibility. */
bool symbol_is_static(const struct module *module, struct symbol symbol)
{
	if (symbol.exported || ELF64_ST_BIND(symbol.elf->st_info) != STB_LOCAL ||
	    ELF64_ST_VISIBILITY(symbol.elf->st_other))
		return false;
	while (!symbol.exported && symbol.number && ELF64_ST_TYPE(symbol.elf->st_info) != STT_FILE)
		symbol = symbol_get(module, symbol.number - 1);
	return !symbol.exported && *symbol.name;
}

bool symbols_share_file(const struct module *module, uint32_t a, uint32_t b)
{
	for (uint32_t number = MIN(a, b); number <= MAX(a, b); number++) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol.exported || ELF64_ST_BIND(symbol.elf->st_info) != STB_LOCAL ||
		    ELF64_ST_TYPE(symbol.elf->st_info) == STT_FILE)
			return false;
	}
	return true;
}

/* Shorter than strchr, strrchr and memcmp, but not what anyone called. */
static bool is_relic(const char *name)
{
	return (*name == 'i' && strcmp(name, "index") == 0) || (*name == 'r' && strcmp(name, "rindex") == 0) ||
	       (*name == 'b' && strcmp(name, "bcmp") == 0);
}

/* Ranks names by, in this order: leading underscores, being outdated, and length. */
static size_t clutter_of(const struct module *module, struct symbol symbol)
{
	return MIN(strspn(symbol.name, "_"), 255) << 24 |
	       (size_t)(symbol_is_old(module, symbol) || is_relic(symbol.name)) << 23 | strnlen(symbol.name, 1 << 20);
}

bool symbol_is_plainer(const struct module *module, struct symbol a, struct symbol b)
{
	size_t first, second;

	if (a.exported != b.exported)
		return a.exported;
	first = clutter_of(module, a);
	second = clutter_of(module, b);
	return first != second ? first < second : strcmp(a.name, b.name) < 0;
}
