/* The bytes of DWARF's sections. */
#pragma once

#include <libelf.h>

#include "core/elf/elf_file.h"

/* `name` is what follows .debug_. The bytes are unpacked, and there are none if the file lacks the section. */
struct bytes debug_section(Elf *elf, const char *name);

/* Cut to what there is. */
struct bytes bytes_part(struct bytes whole, uint64_t start, uint64_t size);

/* The four bytes at this offset, or 0. */
uint32_t bytes_word(struct bytes whole, uint64_t offset);
