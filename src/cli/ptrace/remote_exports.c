#include "cli/ptrace/remote_exports.h"

#include "base/util.h"

#define TABLE_MAX (64 << 20)
#define DYNAMIC_MAX 1024
#define CHAIN_MAX 4096

struct tables {
	uintptr_t symbols, names, hash, gnu_hash;
	size_t names_size;
};

static struct tables find_tables(const struct address_space *space, const struct remote_module *module)
{
	struct tables tables = {0};
	Elf64_Dyn entry;

	for (size_t i = 0;
	     i < DYNAMIC_MAX && space_read(space, module->dynamic + i * sizeof entry, &entry, sizeof entry) &&
	     entry.d_tag != DT_NULL;
	     i++) {
		/* Some loaders turn the entries into addresses. */
		uintptr_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < module->start ? module->bias : 0);

		if (entry.d_tag == DT_SYMTAB)
			tables.symbols = address;
		else if (entry.d_tag == DT_STRTAB)
			tables.names = address;
		else if (entry.d_tag == DT_HASH)
			tables.hash = address;
		else if (entry.d_tag == DT_GNU_HASH)
			tables.gnu_hash = address;
		else if (entry.d_tag == DT_STRSZ)
			tables.names_size = entry.d_un.d_val;
	}
	return tables;
}

static bool copy_table(const struct address_space *space, uintptr_t address, size_t size, struct vec *copy)
{
	return size && size <= TABLE_MAX && vec_grow(copy, size) && space_read(space, address, copy->data, size);
}

/* The last symbol ends the chain that starts last. */
static size_t count_by_gnu_hash(const struct address_space *space, uintptr_t table)
{
	struct {
		uint32_t buckets, first_symbol, filter_words, shift;
	} header;
	struct vec buckets = {0};
	uint32_t last = 0, hash;
	uintptr_t chains;

	if (!space_read(space, table, &header, sizeof header))
		return 0;
	table += sizeof header + header.filter_words * sizeof(uint64_t);
	chains = table + header.buckets * sizeof hash;
	if (copy_table(space, table, chains - table, &buckets))
		VEC_EACH(&buckets, const uint32_t, start)
			last = MAX(last, *start);
	vec_free(&buckets);
	for (size_t i = last; last >= header.first_symbol && i < (size_t)last + CHAIN_MAX; i++)
		if (space_read(space, chains + (i - header.first_symbol) * sizeof hash, &hash, sizeof hash) && hash & 1)
			return i + 1;
	return 0;
}

static size_t count_symbols(const struct address_space *space, const struct tables *tables)
{
	uint32_t count;

	if (tables->hash && space_read(space, tables->hash + sizeof count, &count, sizeof count))
		return count;
	return count_by_gnu_hash(space, tables->gnu_hash);
}

static int compare_exports(const void *one, const void *other)
{
	return COMPARE(((const struct remote_export *)one)->start, ((const struct remote_export *)other)->start);
}

static void read_exports(const struct address_space *space, struct remote_module *module)
{
	struct tables tables = find_tables(space, module);
	struct vec symbols = {0};

	if (copy_table(space, tables.symbols, count_symbols(space, &tables) * sizeof(Elf64_Sym), &symbols) &&
	    copy_table(space, tables.names, tables.names_size, &module->names) && vec_grow(&module->names, 1)) {
		VEC_EACH(&symbols, const Elf64_Sym, symbol) {
			uintptr_t start = module->bias + symbol->st_value;
			struct remote_export export = {NULL, start, start + symbol->st_size,
						       ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ||
							       ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC};

			if (symbol->st_shndx == SHN_UNDEF || symbol->st_name >= tables.names_size)
				continue;
			export.name = VEC_AT(&module->names, const char, symbol->st_name);
			vec_append(&module->exports, &export, sizeof export);
		}
	}
	vec_free(&symbols);
	vec_sort(&module->exports, sizeof(struct remote_export), compare_exports);
}

const struct vec *remote_exports(const struct address_space *space, struct remote_module *module)
{
	if (!module->exports_read && module->dynamic)
		read_exports(space, module);
	module->exports_read = true;
	return &module->exports;
}

const struct remote_export *remote_export_named(const struct address_space *space, struct remote_module *module,
						const char *name)
{
	const struct vec *exports = remote_exports(space, module);

	VEC_EACH(exports, const struct remote_export, export)
		if (strcmp(export->name, name) == 0)
			return export;
	return NULL;
}
