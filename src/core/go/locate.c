/* The runtime's description of a module lies among the variables. It leads to the table, and to what that counts from.
 */
#include "core/go/locate.h"

#include <stdlib.h>

#include "arch/arch.h"

#define OLDEST_RELEASE 19
#define FIRST_WITH_LINES 20
#define NAMES_OFFSET_MAX 256
#define DATA_SAMPLE 64 /* functions */

#define BUILD_INFO "\xff Go buildinf:"
#define BUILD_INFO_ALIGN 16
#define BUILD_INFO_FLAGS 15
#define BUILD_INFO_HAS_TEXT 2 /* from Go 1.18 on */
#define BUILD_INFO_VERSION 32

#define TOO_OLD "it is a Go program from before Go 1.19"
#define UNKNOWN_FORMAT "it is a Go program whose table of functions is damaged, or of a newer format"

/* Words of that description. Releases add some before the address of the funcdata. */
enum {
	AT_HEADER,
	AT_NAMES,
	AT_TEXT_END = 21,
	AT_TEXT,
	AT_OLD_TYPES = 35,
	AT_TYPES = 37,
	AT_FIRST_DATA = 38,
	DESCRIPTION_WORDS = 48
};

struct search {
	const struct elf_file *file;
	const Elf64_Phdr *segments, *segments_end;
	const Elf64_Rela *relocations, *relocations_end;
};

/* From there to the end of its segment. */
static struct bytes bytes_at(const struct search *search, uint64_t address)
{
	for (const Elf64_Phdr *segment = search->segments; segment < search->segments_end; segment++) {
		uint64_t offset = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && offset < segment->p_filesz)
			return (struct bytes){search->file->image.data + segment->p_offset + offset,
					      segment->p_filesz - offset};
	}
	return (struct bytes){0};
}

static struct bytes variables_of(const struct search *search, const Elf64_Phdr *segment, size_t alignment)
{
	return segment->p_type == PT_LOAD && segment->p_flags & PF_W
		       ? bytes_at(search, align_up(segment->p_vaddr, alignment))
		       : (struct bytes){0};
}

static struct bytes find_build_info(const struct search *search)
{
	for (const Elf64_Phdr *segment = search->segments; segment < search->segments_end; segment++) {
		struct bytes variables = variables_of(search, segment, BUILD_INFO_ALIGN);

		for (size_t at = 0; at + BUILD_INFO_VERSION <= variables.size; at += BUILD_INFO_ALIGN)
			if (memcmp(variables.data + at, BUILD_INFO, strlen(BUILD_INFO)) == 0)
				return (struct bytes){variables.data + at, variables.size - at};
	}
	return (struct bytes){0};
}

/* Returns 0 if it does not say. */
static unsigned release_of(struct bytes build_info)
{
	struct cursor cursor = cursor_at(build_info, (uintptr_t)build_info.data + BUILD_INFO_VERSION);
	size_t length = take_leb(&cursor, false);
	char version[64] = "";
	const char *number;

	if (build_info.size && !(build_info.data[BUILD_INFO_FLAGS] & BUILD_INFO_HAS_TEXT))
		return 1;
	memcpy(version, cursor.at, MIN(MIN(length, sizeof version - 1), (size_t)(cursor.end - cursor.at)));
	number = strstr(version, "go1.");
	return number ? MIN(strtoul(number + strlen("go1."), NULL, 10), UINT8_MAX) : 0;
}

static void find_relocations(struct search *search)
{
	struct bytes table = {0};
	uint64_t size = 0;

	for (const Elf64_Phdr *segment = search->segments; segment < search->segments_end; segment++) {
		struct cursor cursor = cursor_over(bytes_at(search, segment->p_vaddr));

		for (uint64_t tag; segment->p_type == PT_DYNAMIC && (tag = take_fixed(&cursor, sizeof tag));) {
			uint64_t value = take_fixed(&cursor, sizeof value);

			table = tag == DT_RELA ? bytes_at(search, value) : table;
			size = tag == DT_RELASZ ? value : size;
		}
	}
	if (table.size && (uintptr_t)table.data % _Alignof(Elf64_Rela) == 0) {
		search->relocations = (const Elf64_Rela *)table.data;
		search->relocations_end = search->relocations + MIN(size, table.size) / sizeof(Elf64_Rela);
	}
}

static bool read_description(const struct search *search, uint64_t address, uint64_t words[DESCRIPTION_WORDS])
{
	struct bytes bytes = bytes_at(search, address);

	if (bytes.size < DESCRIPTION_WORDS * sizeof *words)
		return false;
	memcpy(words, bytes.data, DESCRIPTION_WORDS * sizeof *words);
	for (const Elf64_Rela *it = search->relocations; it != search->relocations_end; it++)
		if ((it->r_offset - address) / sizeof *words < DESCRIPTION_WORDS && !ELF64_R_SYM(it->r_info))
			words[(it->r_offset - address) / sizeof *words] = it->r_addend;
	return true;
}

/* With the wrong address for the funcdata, the descriptions of parameters are nonsense. */
static bool has_sound_data(const struct go_table *table)
{
	unsigned sound = 0;

	for (uint32_t i = 0; i < MIN(table->count, 16 * DATA_SAMPLE) && sound < DATA_SAMPLE; i++) {
		struct go_function function;
		struct go_words words;

		if (go_function_get(table, i, &function) && go_parameter_words(table, &function, &words))
			sound += words.count > 0;
	}
	return sound == DATA_SAMPLE;
}

/* Where a linker has moved parts of the text apart, its end is not where the table says. */
static bool try_description(const struct search *search, uint64_t address, struct go_table *table)
{
	uint64_t words[DESCRIPTION_WORDS];

	if (!read_description(search, address, words) ||
	    !go_table_open(bytes_at(search, words[AT_HEADER]), words[AT_TEXT], table) ||
	    table->text_end != words[AT_TEXT_END] || table->text_end - table->text > bytes_at(search, table->text).size)
		return false;
	table->header = words[AT_HEADER];
	table->types = words[table->has_first_lines ? AT_TYPES : AT_OLD_TYPES];
	table->types_end = table->types + bytes_at(search, table->types).size;
	for (size_t i = AT_FIRST_DATA; i < DESCRIPTION_WORDS; i++) {
		table->data = bytes_at(search, words[i]);
		if (table->data.size && has_sound_data(table))
			return true;
	}
	return false;
}

static bool search_variables(const struct search *search, struct go_table *table)
{
	for (const Elf64_Phdr *segment = search->segments; segment < search->segments_end; segment++) {
		struct bytes variables = variables_of(search, segment, sizeof(uint64_t));
		uint64_t words[2];

		for (size_t at = 0; at + sizeof words <= variables.size; at += sizeof *words) {
			memcpy(words, variables.data + at, sizeof words);
			if (words[AT_NAMES] - words[AT_HEADER] - 1 < NAMES_OFFSET_MAX &&
			    go_header_size(bytes_at(search, words[AT_HEADER])) &&
			    try_description(search, align_up(segment->p_vaddr, sizeof *words) + at, table))
				return true;
		}
	}
	return false;
}

/* Some linkers leave a pointer's value only in its relocation. */
static bool search_relocations(struct search *search, struct go_table *table)
{
	find_relocations(search);
	for (const Elf64_Rela *it = search->relocations; it != search->relocations_end; it++)
		if (!ELF64_R_SYM(it->r_info) && go_header_size(bytes_at(search, it->r_addend)) &&
		    try_description(search, it->r_offset, table))
			return true;
	return false;
}

const char *go_table_locate(const struct elf_file *file, uintptr_t bias, struct go_table *table)
{
	struct search search = {file};
	struct bytes build_info;
	struct go_table found;
	unsigned release;
	size_t count = 0;

	*table = (struct go_table){0};
	if (!file->image.data || (file->has_sections && !file->is_go))
		return NULL;
	search.segments = elf_file_segments(file, &count);
	search.segments_end = search.segments ? search.segments + count : NULL;
	build_info = find_build_info(&search);
	if (!file->is_go && !build_info.size)
		return NULL;
	if (!ARCH_PROBES_GO)
		return "it is a Go program, and Go cannot be probed on " ARCH_NAME;
	release = release_of(build_info);
	if (release && release < OLDEST_RELEASE)
		return TOO_OLD;
	if (!search_variables(&search, &found) && !search_relocations(&search, &found))
		return build_info.size ? UNKNOWN_FORMAT : UNKNOWN_FORMAT ", or it is from before Go 1.19";
	*table = found;
	table->header += bias;
	table->types += bias;
	table->types_end += bias;
	table->text += bias;
	table->text_end += bias;
	/* Some releases put none into a plugin, which has that of its program. */
	table->release = release ? release : table->has_first_lines ? FIRST_WITH_LINES : OLDEST_RELEASE;
	return NULL;
}

/* A name is a byte of flags, its length and its text. */
static bool is_name(struct bytes bytes, const char *name)
{
	size_t length = strlen(name);

	return bytes.size >= 2 + length && !bytes.data[0] && bytes.data[1] == length &&
	       memcmp(bytes.data + 2, name, length) == 0;
}

static uint64_t word_at(const struct search *search, uint64_t address)
{
	struct cursor cursor = cursor_over(bytes_at(search, address));

	for (const Elf64_Rela *it = search->relocations; it != search->relocations_end; it++)
		if (it->r_offset == address)
			return it->r_addend;
	return take_fixed(&cursor, sizeof(uint64_t));
}

/* A member is described by three words: its name, its type and its offset. */
static uint64_t offset_if_after(const struct search *search, uint64_t member, const char *before)
{
	return is_name(bytes_at(search, word_at(search, member - 3 * sizeof member)), before)
		       ? word_at(search, member + 2 * sizeof member)
		       : 0;
}

static uint64_t offset_of_named(const struct search *search, uint64_t types, uint64_t name, const char *before)
{
	struct bytes all = bytes_at(search, types);
	uint64_t offset = 0;

	for (const Elf64_Rela *it = search->relocations; !offset && it != search->relocations_end; it++)
		if ((uint64_t)it->r_addend == name)
			offset = offset_if_after(search, it->r_offset, before);
	for (size_t at = 0; !offset && at + sizeof name <= all.size; at += sizeof name)
		if (memcmp(all.data + at, &name, sizeof name) == 0)
			offset = offset_if_after(search, types + at, before);
	return offset;
}

uint64_t go_member_offset(const struct elf_file *file, uint64_t types, const char *before, const char *name)
{
	struct search search = {file};
	uint64_t offset = 0;
	struct bytes all;
	size_t count = 0;

	search.segments = elf_file_segments(file, &count);
	search.segments_end = search.segments ? search.segments + count : NULL;
	find_relocations(&search);
	all = bytes_at(&search, types);
	for (const uint8_t *at = all.data, *end = at + all.size;
	     !offset && at && (at = memmem(at, end - at, name, strlen(name))); at++)
		if (at - all.data >= 2 && is_name((struct bytes){at - 2, end - at + 2}, name))
			offset = offset_of_named(&search, types, types + (at - 2 - all.data), before);
	return offset;
}
