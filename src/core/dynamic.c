/* A module's dynamic section: its exported symbols and their versions, read from memory. */
#include "base/util.h"
#include "core/module.h"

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
		return header[1];
	while ((link = ARRAY_AT(module, (uintptr_t)(buckets + header[0]) + (last - header[1]) * 4, uint32_t, 1)) &&
	       !(*link & 1))
		last++;
	return last + 1;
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
