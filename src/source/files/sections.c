#include "source/files/sections.h"

#include <gelf.h>

#include "base/util.h"

struct bytes debug_section(Elf *elf, const char *name)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return (struct bytes){0};
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *found = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		Elf_Data *data;

		if (!found || (!starts_with(found, ".debug_") && !starts_with(found, ".zdebug_")) ||
		    strcmp(strchr(found, '_') + 1, name) != 0 ||
		    (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0))
			continue;
		data = elf_getdata(section, NULL);
		if (data && data->d_buf)
			return (struct bytes){data->d_buf, data->d_size};
	}
	return (struct bytes){0};
}

struct bytes bytes_part(struct bytes whole, uint64_t start, uint64_t size)
{
	if (start >= whole.size)
		return (struct bytes){0};
	return (struct bytes){whole.data + start, MIN(size, whole.size - start)};
}

uint32_t bytes_word(struct bytes whole, uint64_t offset)
{
	struct bytes field = bytes_part(whole, offset, sizeof(uint32_t));
	uint32_t word = 0;

	if (field.size == sizeof word)
		memcpy(&word, field.data, sizeof word);
	return word;
}
