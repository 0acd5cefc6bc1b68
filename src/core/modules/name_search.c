/* Demangling is slow. The first few searches look only at symbols that spell out the name, and then come indexes. */
#include "core/modules/name_search.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clone_suffix.h"
#include "base/fetch_ahead.h"
#include "base/util.h"
#include "core/modules/symbols.h"

#define SEARCHES_BEFORE_INDEX 24
#define SEARCHES_BEFORE_FAMILIES 4
#define SPAN_BYTES 32

struct link {
	uint32_t symbol, next; /* links count from 1 */
};

const char *source_name_of(const struct module *module, uint32_t symbol)
{
	const struct source_index *index = &module->source_index;
	uint32_t place = index->name_places.size ? *VEC_AT(&index->name_places, uint32_t, symbol) : 0;

	return place ? (const char *)index->names.data + place : demangle_source(symbol_get(module, symbol).name);
}

/* The symbol table repeats the exports. */
static uint32_t export_like(struct module *module, struct symbol symbol)
{
	bool may_be_exported = !symbol.exported && ELF64_ST_BIND(symbol.elf->st_info) != STB_LOCAL;

	return may_be_exported && module->gnu_hash.buckets ? symbol_find_export(module, symbol.name, 0) : 0;
}

static bool has_places(struct module *module)
{
	struct source_index *index = &module->source_index;

	return index->name_places.size ||
	       (vec_grow(&index->names, 1) && vec_grow(&index->name_places, symbol_count(module) * sizeof(uint32_t)));
}

/* A name for which there is no memory is demangled when it is asked for. */
static void read_name(struct module *module, struct symbol symbol)
{
	struct source_index *index = &module->source_index;
	uint32_t *places = index->name_places.data;
	size_t place = index->names.size;
	const char *name;

	if (places[symbol.number] || place >= INT32_MAX)
		return;
	places[symbol.number] = places[export_like(module, symbol)];
	name = places[symbol.number] ? NULL : demangle_source(symbol.name);
	if (name && vec_append(&index->names, name, strlen(name) + 1))
		places[symbol.number] = place;
}

void source_names_read(struct module *module)
{
	for (uint32_t number = 1; number < symbol_count(module) && has_places(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		if (has_function_type(symbol.elf) && is_mangled(symbol.name))
			read_name(module, symbol);
	}
}

static bool add_link(struct source_index *index, uint64_t key, uint32_t symbol)
{
	uint64_t *first = hash_map_put(&index->chains, key);

	if (!first || !vec_append(&index->links, &(struct link){symbol, *first}, sizeof(struct link)))
		return false;
	*first = VEC_COUNT(&index->links, struct link);
	return true;
}

static void free_index(struct source_index *index)
{
	hash_map_free(&index->chains);
	vec_free(&index->links);
}

/* Without the memory for it, searches go on as before. */
static void build_index(struct module *module)
{
	struct source_index *index = &module->source_index;
	bool enough = true;

	source_names_read(module);
	for (uint32_t number = symbol_count(module); enough && number-- > 1;) {
		struct symbol symbol = symbol_get(module, number);
		uint64_t keys[NAME_KEYS_MAX];
		const char *name;

		if (!symbol_is_function(module, symbol))
			continue;
		name = source_name_of(module, number);
		enough = !is_mangled(symbol.name) || add_link(index, name_last_key(name), number);
		for (size_t count = name_keys(name, keys); enough && count--;)
			enough = add_link(index, keys[count], number);
	}
	if (!enough)
		free_index(index);
}

typedef uint8_t __attribute__((vector_size(16))) lanes;

/* The next offset at which the word stands, or the table's size. memmem() is several times slower for short words. */
static size_t find_word(const struct symbol_table *table, size_t at, const char *word, size_t length)
{
	const char *strings = table->strings, *found;

	for (; length > 1 && at + length + sizeof(lanes) <= table->strings_size; at += sizeof(lanes)) {
		uint64_t halves[2];
		lanes first, middle, last;

		fetch_ahead(strings + at);
		memcpy(&first, strings + at, sizeof first);
		memcpy(&middle, strings + at + length / 2, sizeof middle);
		memcpy(&last, strings + at + length - 1, sizeof last);
		first = (lanes)((first == (uint8_t)word[0]) & (middle == (uint8_t)word[length / 2]) &
				(last == (uint8_t)word[length - 1]));
		memcpy(halves, &first, sizeof halves);
		if ((halves[0] | halves[1]) && (found = memmem(strings + at, sizeof(lanes) + length - 1, word, length)))
			return found - strings;
	}
	found = memmem(strings + at, table->strings_size - at, word, length);
	return found ? (size_t)(found - strings) : table->strings_size;
}

#define CLONES "." /* as a word */
#define THUNKS "_ZT"

static bool has_word(const char *symbol, const char *word)
{
	enum clone_kind kind;

	if (strcmp(word, CLONES) != 0)
		return strstr(symbol, word);
	kind = clone_kind(symbol, NULL);
	return kind != CLONE_NONE && kind != CLONE_OTHER;
}

/* Reading the strings in their own order is much faster than going to each symbol's. Names may share their ends. */
static bool list_spellers(const struct symbol_table *table, uint32_t first, const char *word, struct vec *list)
{
	struct vec bits = {0};
	uint8_t *spans = table->count ? vec_grow(&bits, table->strings_size / SPAN_BYTES / 8 + 1) : NULL;
	bool enough = spans || !table->count, any = false;

	for (size_t at = 0; spans && (at = find_word(table, at, word, strlen(word))) < table->strings_size;
	     any = true) {
		const char *before = memrchr(table->strings, 0, at);
		size_t start = before ? before + 1 - table->strings : 0;

		at += strlen(table->strings + at);
		for (size_t span = start / SPAN_BYTES; span <= at / SPAN_BYTES; span++)
			spans[span / 8] |= 1 << span % 8;
	}
	for (uint32_t i = !first; any && enough && i < table->count; i++) {
		size_t at = table->symbols[i].st_name;

		if (at < table->strings_size && spans[at / SPAN_BYTES / 8] >> at / SPAN_BYTES % 8 & 1 &&
		    has_function_type(&table->symbols[i]) && has_word(table->strings + at, word))
			enough = vec_append(list, &(uint32_t){first + i}, sizeof(uint32_t));
	}
	vec_free(&bits);
	return enough;
}

static uint64_t hash_text(const char *text)
{
	return hash_long(HASH_SEED, text, strlen(text)) | 1;
}

/* Without the memory for a list, the search goes through all symbols. */
static void use_list(struct name_search *search, struct module *module, const char *word)
{
	struct vec *lists = &module->source_index.spellers;
	uint64_t *place = *word ? hash_map_put(&module->source_index.lists_by_word, hash_text(word)) : NULL;
	size_t before = lists->size;

	if (place && !*place) {
		if (list_spellers(&module->tables[EXPORTED], 0, word, lists) &&
		    list_spellers(&module->tables[LOCAL], module->tables[EXPORTED].count, word, lists) &&
		    VEC_PUSH(lists, uint32_t))
			*place = before / sizeof(uint32_t) + 1;
		else
			lists->size = before;
	}
	search->is_listed = place && *place;
	search->next = search->is_listed ? *place - 1 : 1;
}

/* `kind` is CLONES or THUNKS, if only those are wanted. */
static void start(struct name_search *search, struct module *module, const char *name, bool by_last, const char *kind)
{
	struct source_index *index = &module->source_index;
	uint64_t keys[NAME_KEYS_MAX];
	struct word word = name_last_word(name);
	uint64_t key = by_last ? name_last_key(name) : keys[name_keys(name, keys) - 1];

	/* The name may lie where the next is demangled. */
	*search = (struct name_search){module};
	snprintf(search->word, sizeof search->word, "%.*s", (int)word.size, word.text);
	if (!index->links.size && index->looked_at > (uint64_t)SEARCHES_BEFORE_INDEX * symbol_count(module)) {
		build_index(module);
		index->looked_at = 0;
	}
	search->is_indexed = index->links.size;
	if (search->is_indexed) {
		search->next = hash_map_get(&index->chains, key);
		return;
	}
	use_list(search, module, kind ? kind : search->word);
	index->looked_at += kind ? 0 : symbol_count(module);
}

void name_search_start(struct name_search *search, struct module *module, const char *name, bool by_last)
{
	start(search, module, name, by_last, NULL);
}

void name_search_start_for_clones(struct name_search *search, struct module *module, const char *name)
{
	start(search, module, name, false, CLONES);
}

void name_search_start_for_thunks(struct name_search *search, struct module *module, const char *name)
{
	start(search, module, name, false, THUNKS);
}

static uint32_t next_candidate(struct name_search *search)
{
	const uint32_t *lists = search->module->source_index.spellers.data;

	search->module->source_index.looked_at++;
	if (search->is_listed)
		return lists[search->next] ? lists[search->next++] : 0;
	return search->next < symbol_count(search->module) ? search->next++ : 0;
}

/* A mangled name gives each word's length, so one that only has a longer word need not be demangled. */
static bool spells(const char *symbol, const struct name_search *search)
{
	size_t length = strlen(search->word);
	const char *at = strstr(symbol, search->word);

	if (!at || !length || length + 1 == sizeof search->word || !starts_with(symbol, "_Z"))
		return at;
	while (at && at != symbol && at[-1] != (char)('0' + length % 10) &&
	       (isalnum((unsigned char)at[length]) || at[length] == '_'))
		at = strstr(at + 1, search->word);
	return at;
}

uint32_t name_search_next(struct name_search *search)
{
	const struct module *module = search->module;

	if (search->is_indexed && search->next) {
		const struct link *link = VEC_AT(&module->source_index.links, struct link, search->next - 1);

		search->next = link->next;
		return link->symbol;
	}
	for (uint32_t number; !search->is_indexed && (number = next_candidate(search));) {
		struct symbol symbol = symbol_get(module, number);

		if (spells(symbol.name, search) && symbol_is_function(module, symbol))
			return symbol.number;
	}
	return 0;
}

#define OVERLOADED UINT64_MAX

static bool have_same_parameters(const char *one, const char *other)
{
	size_t stem, other_stem;
	uint64_t parameters;

	clone_kind(one, &stem);
	clone_kind(other, &other_stem);
	if (stem == other_stem && memcmp(one, other, stem) == 0)
		return true;
	parameters = hash_text(demangle_parameters(one));
	return parameters == hash_text(demangle_parameters(other));
}

/* Keeps the first symbol of each name, until one with other parameters comes. A destructor has none. */
static void note_overload(struct module *module, struct symbol symbol)
{
	const char *name = starts_with(symbol.name, "_Z") ? source_name_of(module, symbol.number) : NULL;
	const char *colon = name ? strrchr(name, ':') : NULL;
	uint64_t *first = name ? hash_map_put(&module->source_index.parameters, hash_text(name)) : NULL;

	if (first && !*first)
		*first = symbol.number;
	else if (first && *first != OVERLOADED && !(colon && colon[1] == '~') &&
		 !have_same_parameters(symbol_get(module, *first).name, symbol.name))
		*first = OVERLOADED;
}

/* Overloads have the same words at the start of their symbols, which can be seen without demangling. */
static uint32_t family_of(const char *symbol, uint32_t families)
{
	const char *at = symbol + strlen("_Z");
	uint64_t hash = HASH_SEED;
	bool is_nested;

	at += *at == 'Z'; /* inside a function, whose name comes first */
	is_nested = *at == 'N';
	if (is_nested)
		for (at++; *at == 'K' || *at == 'V' || *at == 'R' || *at == 'O' || *at == 'r';)
			at++; /* a method's qualifiers */
	at += starts_with(at, "St") ? strlen("St") : 0;
	do {
		bool is_abi_tag = *at == 'B';
		size_t length = 0;

		for (at += is_abi_tag || *at == 'L'; *at >= '0' && *at <= '9' && length < NAME_MAX_SIZE; at++)
			length = 10 * length + *at - '0';
		if (!length || strnlen(at, length) < length)
			break;
		hash = is_abi_tag ? hash : hash_long(hash, at, length);
		at += length;
	} while (is_nested);
	return (uint64_t)hash_word(hash) * families >> 32;
}

static void note_overloads(struct module *module, struct symbol member, uint64_t key)
{
	uint32_t family = family_of(member.name, UINT32_MAX);
	struct name_search search;

	name_search_start(&search, module, source_name_of(module, member.number), false);
	for (uint32_t number; (number = name_search_next(&search));) {
		struct symbol symbol = symbol_get(module, number);

		if (starts_with(symbol.name, "_Z") && family_of(symbol.name, UINT32_MAX) == family &&
		    hash_text(source_name_of(module, number)) == key)
			note_overload(module, symbol);
	}
}

/* The index is a first symbol for each family, then a next one for each symbol. */
void overloads_expect_many(struct module *module)
{
	struct vec *families = &module->source_index.families;
	uint32_t count = symbol_count(module);
	uint32_t *first = !families->size && has_places(module) ? vec_grow(families, 2 * sizeof *first * count) : NULL;

	for (uint32_t number = count - 1; first && number; number--) {
		struct symbol symbol = symbol_get(module, number);

		__builtin_prefetch(symbol_get(module, number - SYMBOLS_AHEAD).name);
		if (has_function_type(symbol.elf) && starts_with(symbol.name, "_Z")) {
			uint32_t family = family_of(symbol.name, count);

			first[count + number] = first[family];
			first[family] = number;
		}
	}
}

/* Each family is noted once. A name that was read for another symbol is noted with that one. */
static void note_family(struct module *module, const char *member)
{
	uint32_t count = symbol_count(module), *links = module->source_index.families.data;
	const uint32_t *places = module->source_index.name_places.data;
	uint32_t *first = &links[family_of(member, count)], last = 0;

	for (; *first; *first = links[count + *first]) {
		struct symbol symbol = symbol_get(module, *first);

		read_name(module, symbol);
		if ((!places[*first] || places[*first] > last) && symbol_is_function(module, symbol))
			note_overload(module, symbol);
		last = MAX(last, places[*first]);
	}
}

bool is_overloaded(struct module *module, uint32_t number)
{
	struct source_index *index = &module->source_index;
	struct symbol symbol = symbol_get(module, number);
	uint64_t key;

	if (!starts_with(symbol.name, "_Z"))
		return false;
	if (index->families.size)
		note_family(module, symbol.name);
	key = hash_text(source_name_of(module, number));
	if (!hash_map_get(&index->parameters, key)) {
		note_overloads(module, symbol, key);
		if (++index->overload_searches == SEARCHES_BEFORE_FAMILIES)
			overloads_expect_many(module);
	}
	return hash_map_get(&index->parameters, key) == OVERLOADED;
}

void name_search_forget(struct module *module)
{
	free_index(&module->source_index);
	hash_map_free(&module->source_index.parameters);
	vec_free(&module->source_index.spellers);
	hash_map_free(&module->source_index.lists_by_word);
	vec_free(&module->source_index.families);
	vec_free(&module->source_index.names);
	vec_free(&module->source_index.name_places);
	module->source_index = (struct source_index){0};
}
