#include "source/files/zstd.h"

#include <dlfcn.h>
#include <gelf.h>
#include <stdbool.h>
#include <stdlib.h>

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */

/* Few files need the library, so it is no dependency of ours. */
static bool decompress(void *to, size_t size, const void *from, size_t from_size)
{
	static size_t (*function)(void *to, size_t size, const void *from, size_t from_size);
	void *library = function ? NULL : dlopen("libzstd.so.1", RTLD_LAZY);

	if (library)
		function = dlsym(library, "ZSTD_decompress");
	return function && function(to, size, from, from_size) == size;
}

static void unpack(Elf_Scn *section, GElf_Shdr *header, size_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	void *bytes = data && data->d_buf && data->d_size > sizeof(Elf64_Chdr) ? malloc(size) : NULL;

	header->sh_flags &= ~SHF_COMPRESSED;
	if (bytes && decompress(bytes, size, (Elf64_Chdr *)data->d_buf + 1, data->d_size - sizeof(Elf64_Chdr)) &&
	    gelf_update_shdr(section, header)) {
		data->d_buf = bytes;
		data->d_size = size;
		data->d_type = ELF_T_BYTE;
	} else {
		free(bytes);
	}
}

void unpack_zstd_sections(Elf *elf)
{
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Chdr packing;

		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED &&
		    gelf_getchdr(section, &packing) && packing.ch_type == COMPRESSED_BY_ZSTD &&
		    elf_compress(section, 0, 0) < 0)
			unpack(section, &header, packing.ch_size);
	}
}
