/* Sections that are compressed with zstd, which libelf reads only from elfutils 0.189 on. */
#pragma once

#include <libelf.h>

/* Unpacks those that libelf cannot, so that it gives them like any other. Their memory is never freed. */
void unpack_zstd_sections(Elf *elf);
