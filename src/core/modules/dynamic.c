#include "core/modules/dynamic.h"

#include "arch/arch.h"
#include "base/util.h"

/* The memory from `address` on, if there are at least `size` aligned bytes of it. */
static const void *memory_at(const struct module *module, uintptr_t address, size_t size, size_t alignment)
{
	struct bytes memory = module_memory(module, address);

	if (!memory.data || address % alignment || size > (uintptr_t)memory.data + memory.size - address)
		return NULL;
	return (const void *)address;
}

#define ARRAY_AT(module, address, type, count) \
	((const type *)memory_at(module, address, (size_t)(count) * sizeof(type), _Alignof(type)))

static const Elf64_Dyn *next_entry(const struct module *module, const Elf64_Dyn *entry, int64_t tag)
{
	for (entry = entry ? entry + 1 : module->dynamic; ARRAY_AT(module, (uintptr_t)entry, Elf64_Dyn, 1); entry++)
		if (entry->d_tag == tag || entry->d_tag == DT_NULL)
			return entry->d_tag ? entry : NULL;
	return NULL;
}

/* The loader adds the bias to some entries of some modules. */
static uintptr_t pointer_of(const struct module *module, int64_t tag)
{
	const Elf64_Dyn *entry = next_entry(module, NULL, tag);

	if (!entry)
		return 0;
	return entry->d_un.d_ptr + (entry->d_un.d_ptr - module->low < module->high - module->low ? 0 : module->bias);
}

/* GNU ld's hash table for a program that exports nothing leaves the imports out too. It puts their names next. */
static size_t count_before_strings(const struct module *module)
{
	uintptr_t symbols = pointer_of(module, DT_SYMTAB), strings = pointer_of(module, DT_STRTAB);

	return pointer_of(module, DT_GNU_HASH) < symbols && strings > symbols && pointer_of(module, DT_VERSYM) > strings
		       ? (strings - symbols) / sizeof(Elf64_Sym)
		       : 0;
}

/* Only the hash tables know how many symbols there are. */
static size_t count_symbols(const struct module *module)
{
	const uint32_t *plain = ARRAY_AT(module, pointer_of(module, DT_HASH), uint32_t, 2);
	const uint32_t *header = ARRAY_AT(module, pointer_of(module, DT_GNU_HASH), uint32_t, 4);
	const uint32_t *buckets, *link;
	size_t last = 0;

	if (plain || !header)
		return plain ? plain[1] : 0;
	buckets = ARRAY_AT(module, (uintptr_t)(header + 4) + (size_t)header[2] * 8, uint32_t, header[0]);
	for (size_t i = 0; buckets && i < header[0]; i++)
		last = MAX(last, buckets[i]);
	if (last < header[1] || !last)
		return MAX(header[1], count_before_strings(module));
	while ((link = ARRAY_AT(module, (uintptr_t)(buckets + header[0]) + (last - header[1]) * 4, uint32_t, 1)) &&
	       !(*link & 1))
		last++;
	return last + 1;
}

static struct gnu_hash read_gnu_hash(const struct module *module, size_t symbol_count)
{
	const uint32_t *header = ARRAY_AT(module, pointer_of(module, DT_GNU_HASH), uint32_t, 4);

	/* With one bucket it is no help, and may leave the imports out. */
	if (!header || header[0] < 2 || header[1] >= symbol_count)
		return (struct gnu_hash){0};
	return (struct gnu_hash){ARRAY_AT(module, (uintptr_t)(header + 4) + (size_t)header[2] * 8, uint32_t,
					  header[0] + symbol_count - header[1]),
				 header[0], header[1]};
}

void dynamic_read(struct module *module)
{
	const Elf64_Phdr *header = module_header(module, PT_DYNAMIC);
	struct symbol_table table;
	const Elf64_Dyn *size;

	module->dynamic = header ? (const Elf64_Dyn *)(module->bias + header->p_vaddr) : NULL;
	size = next_entry(module, NULL, DT_STRSZ);
	if (!size || !size->d_un.d_val)
		return;
	table.count = count_symbols(module);
	table.symbols = ARRAY_AT(module, pointer_of(module, DT_SYMTAB), Elf64_Sym, table.count);
	table.strings_size = size->d_un.d_val;
	table.strings = ARRAY_AT(module, pointer_of(module, DT_STRTAB), char, table.strings_size);
	if (!table.symbols || !table.strings || table.strings[table.strings_size - 1])
		return;
	module->tables[EXPORTED] = table;
	module->gnu_hash = read_gnu_hash(module, table.count);
	module->version_indexes = ARRAY_AT(module, pointer_of(module, DT_VERSYM), Elf64_Half, table.count);
	module->version_definitions = pointer_of(module, DT_VERDEF);
}

static const char *string_at(const struct module *module, uint64_t offset)
{
	return offset < module->tables[EXPORTED].strings_size ? module->tables[EXPORTED].strings + offset : "";
}

const char *dynamic_soname(const struct module *module)
{
	const Elf64_Dyn *entry = next_entry(module, NULL, DT_SONAME);

	return entry ? string_at(module, entry->d_un.d_val) : "";
}

bool dynamic_needs(const struct module *module, const char *soname)
{
	for (const Elf64_Dyn *entry = NULL; (entry = next_entry(module, entry, DT_NEEDED));)
		if (strcmp(string_at(module, entry->d_un.d_val), soname) == 0)
			return true;
	return false;
}

const char *dynamic_version(const struct module *module, size_t symbol)
{
	Elf64_Half index = module->version_indexes ? module->version_indexes[symbol] : 0;
	const Elf64_Verdef *definition;

	for (uintptr_t at = module->version_definitions; (definition = ARRAY_AT(module, at, Elf64_Verdef, 1));
	     at += definition->vd_next) {
		if (definition->vd_ndx == (index & ~VERSION_HIDDEN)) {
			const Elf64_Verdaux *name = ARRAY_AT(module, at + definition->vd_aux, Elf64_Verdaux, 1);

			return name ? string_at(module, name->vda_name) : "";
		}
		if (!definition->vd_next)
			break;
	}
	return "";
}

static const Elf64_Rela *relocations_of(const struct module *module, int64_t tag, int64_t size_tag, size_t *count)
{
	const Elf64_Dyn *size = next_entry(module, NULL, size_tag);

	*count = size ? size->d_un.d_val / sizeof(Elf64_Rela) : 0;
	return ARRAY_AT(module, pointer_of(module, tag), Elf64_Rela, *count);
}

uintptr_t dynamic_address_slot(const struct module *module, const char *name, bool is_thread_local)
{
	const struct symbol_table *table = &module->tables[EXPORTED];
	const Elf64_Phdr *protected = module_header(module, PT_GNU_RELRO);
	size_t count;
	const Elf64_Rela *all = relocations_of(module, DT_RELA, DT_RELASZ, &count);

	for (size_t i = 0; protected && all && i < count; i++) {
		size_t number = ELF64_R_SYM(all[i].r_info);

		if (number && number < table->count && !all[i].r_addend &&
		    all[i].r_offset - protected->p_vaddr < protected->p_memsz &&
		    (is_thread_local ? ELF64_R_TYPE(all[i].r_info) == ARCH_TLS_RELOCATION
				     : ELF64_ST_TYPE(table->symbols[number].st_info) != STT_TLS) &&
		    strcmp(symbol_name(table, &table->symbols[number]), name) == 0)
			return module->bias + all[i].r_offset;
	}
	return 0;
}

static const char *import_in_table(const struct module *module, int64_t tag, int64_t size_tag, uintptr_t slot)
{
	const struct symbol_table *table = &module->tables[EXPORTED];
	size_t count;
	const Elf64_Rela *all = relocations_of(module, tag, size_tag, &count);

	for (size_t i = 0; all && i < count; i++) {
		size_t number = ELF64_R_SYM(all[i].r_info);

		if (module->bias + all[i].r_offset == slot && number && number < table->count &&
		    ELF64_ST_TYPE(table->symbols[number].st_info) != STT_OBJECT)
			return symbol_name(table, &table->symbols[number]);
	}
	return NULL;
}

const char *dynamic_import_at(const struct module *module, uintptr_t slot)
{
	const char *name = import_in_table(module, DT_JMPREL, DT_PLTRELSZ, slot);

	return name ? name : import_in_table(module, DT_RELA, DT_RELASZ, slot);
}

bool dynamic_has_stub(const struct module *module, const char *name)
{
	const struct symbol_table *table = &module->tables[EXPORTED];
	size_t count;
	const Elf64_Rela *all = relocations_of(module, DT_JMPREL, DT_PLTRELSZ, &count);

	for (size_t i = 0; all && i < count; i++) {
		size_t number = ELF64_R_SYM(all[i].r_info);

		if (number < table->count && strcmp(symbol_name(table, &table->symbols[number]), name) == 0)
			return true;
	}
	return false;
}

const char *dynamic_needed_version(const struct module *module, size_t symbol)
{
	Elf64_Half index = module->version_indexes ? module->version_indexes[symbol] & ~VERSION_HIDDEN : 0;
	const Elf64_Verneed *file;
	const Elf64_Vernaux *need;

	for (uintptr_t at = pointer_of(module, DT_VERNEED); (file = ARRAY_AT(module, at, Elf64_Verneed, 1));
	     at += file->vn_next) {
		for (uintptr_t next = at + file->vn_aux; (need = ARRAY_AT(module, next, Elf64_Vernaux, 1));
		     next += need->vna_next) {
			if (need->vna_other == index)
				return string_at(module, need->vna_name);
			if (!need->vna_next)
				break;
		}
		if (!file->vn_next)
			break;
	}
	return "";
}

static void visit_table(const struct module *module, int64_t tag, int64_t size_tag, pointer_visitor *visit,
			void *context)
{
	const struct symbol_table *symbols = &module->tables[EXPORTED];
	size_t count;
	const Elf64_Rela *table = relocations_of(module, tag, size_tag, &count);

	for (size_t i = 0; table && i < count; i++) {
		size_t symbol = ELF64_R_SYM(table[i].r_info);

		if (!symbol || (symbol < symbols->count && symbols->symbols[symbol].st_shndx != SHN_UNDEF))
			visit(context, module->bias + table[i].r_offset,
			      module->bias + (symbol ? symbols->symbols[symbol].st_value : 0) + table[i].r_addend);
	}
}

void dynamic_pointers(const struct module *module, pointer_visitor *visit, void *context)
{
	visit_table(module, DT_RELA, DT_RELASZ, visit, context);
	visit_table(module, DT_JMPREL, DT_PLTRELSZ, visit, context);
}
