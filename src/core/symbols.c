#include "core/symbols.h"

#include "base/util.h"

#define LOOKUPS_BEFORE_INDEX 32

uint32_t symbol_count(const struct module *module)
{
	return module->tables[EXPORTED].count + module->tables[LOCAL].count;
}

struct symbol symbol_get(const struct module *module, uint32_t number)
{
	bool exported = number < module->tables[EXPORTED].count;
	const struct symbol_table *table = &module->tables[exported ? EXPORTED : LOCAL];
	const Elf64_Sym *elf = &table->symbols[exported ? number : number - module->tables[EXPORTED].count];

	return (struct symbol){elf, symbol_name(table, elf), number, exported};
}

bool symbol_is_function(const struct module *module, struct symbol symbol)
{
	unsigned type = ELF64_ST_TYPE(symbol.elf->st_info);

	/* .symtab repeats versioned exports as name@VERSION. */
	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.elf->st_shndx != SHN_UNDEF && *symbol.name &&
	       (symbol.exported || !strchr(symbol.name, '@')) &&
	       module_segment(module, module->bias + symbol.elf->st_value, PF_X);
}

static uint32_t bucket_of(const char *name, uint32_t count)
{
	return hash_bytes(HASH_SEED, name, strlen(name)) % MAX(count, 1);
}

/* The index is a first symbol for each bucket, then a next one for each symbol. */
static void build_index(struct module *module)
{
	uint32_t count = symbol_count(module);
	uint32_t *first = vec_grow(&module->name_index, 2 * sizeof *first * count);

	for (uint32_t number = count - 1; first && number; number--) {
		uint32_t bucket = bucket_of(symbol_get(module, number).name, count);

		first[count + number] = first[bucket];
		first[bucket] = number;
	}
}

static uint32_t next_candidate(const struct module *module, const char *name, uint32_t number)
{
	const uint32_t *index = module->name_index.data;
	uint32_t count = symbol_count(module);

	if (!module->name_index.size)
		return number + 1 < count ? number + 1 : 0;
	return index[number ? count + number : bucket_of(name, count)];
}

uint32_t symbol_find(struct module *module, const char *name, uint32_t number)
{
	if (!number && module->opened && symbol_count(module) && ++module->lookups == LOOKUPS_BEFORE_INDEX)
		build_index(module);
	while ((number = next_candidate(module, name, number))) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol.elf->st_shndx != SHN_UNDEF && *symbol.name == *name && strcmp(symbol.name, name) == 0)
			break;
	}
	return number;
}

uintptr_t symbol_export(struct module *module, const char *name)
{
	for (uint32_t number = 0; (number = symbol_find(module, name, number));) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol.exported && !symbol_is_old(module, symbol))
			return module->bias + symbol.elf->st_value;
	}
	return 0;
}

bool symbol_is_imported(const struct module *module, const char *name)
{
	for (uint32_t number = 1; number < module->tables[EXPORTED].count; number++) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol.elf->st_shndx == SHN_UNDEF && strcmp(symbol.name, name) == 0)
			return true;
	}
	return false;
}

bool symbol_is_old(const struct module *module, struct symbol symbol)
{
	return symbol.exported && module->version_indexes && module->version_indexes[symbol.number] & VERSION_HIDDEN;
}

/* Shorter than strchr, strrchr and memcmp, but not what anyone called. */
static bool is_relic(const char *name)
{
	return (*name == 'i' || *name == 'r' || *name == 'b') &&
	       (strcmp(name + (*name == 'r'), "index") == 0 || strcmp(name, "bcmp") == 0);
}

static size_t clutter_of(const struct module *module, struct symbol symbol)
{
	return (size_t)!symbol.exported << 32 | MIN(strspn(symbol.name, "_"), 255) << 24 |
	       (size_t)(symbol_is_old(module, symbol) || is_relic(symbol.name)) << 23 | strnlen(symbol.name, 1 << 20);
}

bool symbol_is_plainer(const struct module *module, struct symbol a, struct symbol b)
{
	size_t first = clutter_of(module, a), second = clutter_of(module, b);

	return first != second ? first < second : strcmp(a.name, b.name) < 0;
}
