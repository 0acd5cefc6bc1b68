/* libdw reads packages only from version 0.191 on. So it is handed a .dwo file that is put together again in memory. */
#include "source/files/split_units.h"

#include <dwarf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/hash_map.h"
#include "base/util.h"
#include "source/files/sections.h"
#include "source/files/zstd.h"

#define INDEX_HEADER 16
#define STRINGS_MAX (256 << 20) /* of one unit */

/* As the index numbers them. The strings have no number, and take a free one. */
enum part { DIES = 1, STRINGS, ABBREVIATIONS, LINES, LOCATIONS, STRING_OFFSETS, SECTION_NAMES, RANGES, PARTS };

struct package {
	Elf *elf;
	bool is_dwarf_5;
	struct bytes index, sections[PARTS];
};

static struct hash_map packages = {.entries.on_heap = true}; /* by Dwarf * */
static struct hash_map unpacked = {.entries.on_heap = true}; /* by the skeleton's Dwarf_CU * */

static const char *part_name(const struct package *package, enum part part)
{
	static const char *const names[PARTS] = {
		[DIES] = "info.dwo",	   [STRINGS] = "str.dwo",	 [ABBREVIATIONS] = "abbrev.dwo",
		[LINES] = "line.dwo",	   [LOCATIONS] = "loclists.dwo", [STRING_OFFSETS] = "str_offsets.dwo",
		[RANGES] = "rnglists.dwo",
	};

	if (!package->is_dwarf_5 && (part == LOCATIONS || part == RANGES))
		return part == LOCATIONS ? "loc.dwo" : NULL;
	return names[part];
}

void package_open(Dwarf *dwarf, const char *module_path)
{
	char path[PATH_MAX];
	int fd = snprintf(path, sizeof path, "%s.dwp", module_path) < PATH_MAX ? elf_file_opener(path) : -1;
	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
	uint64_t *known = elf ? hash_map_put(&packages, (uintptr_t)dwarf) : NULL;
	struct package *package = known ? calloc(1, sizeof *package) : NULL;

	if (package) {
		unpack_zstd_sections(elf);
		package->index = debug_section(elf, "cu_index");
		package->is_dwarf_5 = bytes_word(package->index, 0) >= 5;
		for (enum part part = DIES; part < PARTS; part++)
			if (part_name(package, part))
				package->sections[part] = debug_section(elf, part_name(package, part));
		package->elf = elf;
		elf_cntl(elf, ELF_C_FDDONE);
		*known = (uintptr_t)package;
	} else {
		elf_end(elf);
	}
	if (fd >= 0)
		close(fd);
}

static const struct package *package_of(Dwarf *dwarf)
{
	return (const struct package *)hash_map_get(&packages, (uintptr_t)dwarf);
}

/* The index starts with a hash table of ids, and then the row of each slot. Rows count from 1. */
static uint64_t find_row(struct bytes index, uint64_t id)
{
	uint64_t slots = MIN(bytes_word(index, 12), index.size / 12);

	for (uint64_t tries = 0, slot = id; tries < slots; tries++, slot += id >> 32 | 1) {
		uint64_t at = INDEX_HEADER + 8 * (slot % slots);
		uint32_t row = bytes_word(index, INDEX_HEADER + 8 * slots + 4 * (slot % slots));

		if (!row || (bytes_word(index, at) | (uint64_t)bytes_word(index, at + 4) << 32) == id)
			return row;
	}
	return 0;
}

/* Row 0 says which part each column is for. A row of offsets for each unit follows, and then one of sizes for each. */
static const struct package *find_parts(Dwarf_CU *skeleton, struct bytes parts[PARTS])
{
	const struct package *package = package_of(dwarf_cu_getdwarf(skeleton));
	uint64_t id, row, columns, units, table;

	if (!package || dwarf_cu_info(skeleton, NULL, NULL, NULL, NULL, &id, NULL, NULL) ||
	    !(row = find_row(package->index, id)))
		return NULL;
	columns = bytes_word(package->index, 4);
	units = bytes_word(package->index, 8);
	table = INDEX_HEADER + UINT64_C(12) * bytes_word(package->index, 12);
	for (uint64_t column = 0; column < MIN(columns, PARTS); column++) {
		uint64_t at = table + 4 * column, part = bytes_word(package->index, at);

		if (part < PARTS && part != STRINGS)
			parts[part] =
				bytes_part(package->sections[part], bytes_word(package->index, at + 4 * columns * row),
					   bytes_word(package->index, at + 4 * columns * (units + row)));
	}
	return package;
}

/* Copies the strings that the unit uses, and gives them their new offsets. */
static bool gather_strings(const struct package *package, struct bytes parts[PARTS], struct vec *strings,
			   struct vec *offsets)
{
	struct bytes old = parts[STRING_OFFSETS];

	if (old.size && !vec_append(offsets, old.data, old.size))
		return false;
	for (size_t i = package->is_dwarf_5 ? 2 : 0; i < VEC_COUNT(offsets, uint32_t); i++) {
		struct bytes rest = bytes_part(package->sections[STRINGS], bytes_word(old, 4 * i), STRINGS_MAX);
		size_t length = rest.size ? strnlen((const char *)rest.data, rest.size) : 0;

		*VEC_AT(offsets, uint32_t, i) = strings->size;
		if (strings->size > STRINGS_MAX || (length && !vec_append(strings, rest.data, length)) ||
		    !vec_grow(strings, 1))
			return false;
	}
	parts[STRINGS] = (struct bytes){strings->data, strings->size};
	parts[STRING_OFFSETS] = (struct bytes){offsets->data, offsets->size};
	return true;
}

static bool write_dwo(int fd, const struct package *package, struct bytes parts[PARTS])
{
	struct {
		Elf64_Ehdr file;
		Elf64_Shdr sections[PARTS];
		char names[PARTS][32];
	} head = {{
		{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
		.e_type = ET_REL,
		.e_version = EV_CURRENT,
		.e_shoff = sizeof head.file,
		.e_ehsize = sizeof head.file,
		.e_shentsize = sizeof *head.sections,
		.e_shnum = PARTS,
		.e_shstrndx = SECTION_NAMES,
	}};
	size_t at = sizeof head;

	for (enum part part = DIES; part < PARTS; at += parts[part++].size) {
		if (!parts[part].size)
			continue;
		snprintf(head.names[part], sizeof *head.names, ".debug_%s", part_name(package, part));
		head.sections[part] = (Elf64_Shdr){part * sizeof *head.names, SHT_PROGBITS, .sh_offset = at,
						   .sh_size = parts[part].size};
		if (pwrite(fd, parts[part].data, parts[part].size, (off_t)at) != (ssize_t)parts[part].size)
			return false;
	}
	head.sections[SECTION_NAMES] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB, .sh_offset = offsetof(__typeof__(head), names), .sh_size = sizeof head.names};
	return pwrite(fd, &head, sizeof head, 0) == sizeof head;
}

/* Returns a descriptor, or -1. */
static int unpack(Dwarf_CU *skeleton)
{
	struct bytes parts[PARTS] = {0};
	const struct package *package = find_parts(skeleton, parts);
	uint64_t *tries = package ? hash_map_put(&unpacked, (uintptr_t)skeleton) : NULL;
	int fd = tries && !(*tries)++ ? memfd_create("probe-dwo", MFD_CLOEXEC) : -1;
	struct vec strings = {0}, offsets = {0};

	if (fd >= 0 && !(gather_strings(package, parts, &strings, &offsets) && write_dwo(fd, package, parts))) {
		close(fd);
		fd = -1;
	}
	vec_free(&strings);
	vec_free(&offsets);
	return fd;
}

static int unpacked_fd;

static int open_unpacked(const char *path)
{
	(void)path;
	return fcntl(unpacked_fd, F_DUPFD_CLOEXEC, 0);
}

bool split_unit(Dwarf_CU *skeleton, Dwarf_Die *split)
{
	int (*opener)(const char *path) = elf_file_opener;
	bool is_found;

	unpacked_fd = unpack(skeleton);
	if (unpacked_fd >= 0)
		elf_file_opener = open_unpacked;
	is_found = !dwarf_cu_info(skeleton, NULL, NULL, NULL, split, NULL, NULL, NULL) && split->addr;
	elf_file_opener = opener;
	if (unpacked_fd >= 0)
		close(unpacked_fd);
	return is_found;
}

struct bytes package_strings(Dwarf *dwarf)
{
	return package_of(dwarf) ? package_of(dwarf)->sections[STRINGS] : (struct bytes){0};
}

bool package_unit_bytes(Dwarf_CU *skeleton, struct bytes *dies, struct bytes *string_offsets)
{
	struct bytes parts[PARTS] = {0};
	bool is_found = find_parts(skeleton, parts);

	*dies = parts[DIES];
	*string_offsets = parts[STRING_OFFSETS];
	return is_found;
}

static const uint8_t *find_in(struct bytes bytes, const void *needle, size_t size)
{
	return bytes.size ? memmem(bytes.data, bytes.size, needle, size) : NULL;
}

bool package_find_name(Dwarf *dwarf, const char *name, struct vec *offsets)
{
	struct bytes strings = package_strings(dwarf);
	uint32_t offset;

	for (const uint8_t *found, *end = strings.data + strings.size, *at = strings.data;
	     (found = find_in((struct bytes){at, end - at}, name, strlen(name) + 1)); at = found + 1) {
		offset = found - strings.data;
		if ((!offset || !found[-1]) && !vec_append(offsets, &offset, sizeof offset))
			return false;
	}
	return true;
}

/* gcc also puts names in the DIEs themselves. */
bool package_unit_lacks(Dwarf_CU *skeleton, const char *name, const struct vec *offsets)
{
	static const uint8_t inline_name[] = {DW_AT_name, DW_FORM_string};
	struct bytes parts[PARTS] = {0};

	if (!find_parts(skeleton, parts))
		return false;
	VEC_EACH(offsets, uint32_t, offset)
		if (find_in(parts[STRING_OFFSETS], offset, sizeof *offset))
			return false;
	return !find_in(parts[ABBREVIATIONS], inline_name, sizeof inline_name) ||
	       !find_in(parts[DIES], name, strlen(name) + 1);
}
