/* The agent's file as it has to lie in memory, so that it can be put into a process without that process's loader. */
#pragma once

#include <stdint.h>

#include "base/vec.h"

struct agent_image {
	uint8_t *bytes;
	size_t size;	  /* in whole pages, with its zeroed data */
	size_t file_size; /* how much of that has to be written */
	size_t text_size; /* the pages at its start, which are executable */
	uintptr_t entry, static_entry, control_area, unwind_header;
	struct vec relocations; /* of Elf64_Rela, all relative */
};

/* It is read once. Returns NULL with a complaint. */
const struct agent_image *agent_image(const char *path);

/* Whether a return address or a pointer to a function could lead to this offset. */
bool agent_image_has_way_in(const struct agent_image *image, uintptr_t offset);

/* The first file_size bytes for an agent at `base`, on the heap. */
uint8_t *agent_image_relocate(const struct agent_image *image, uintptr_t base);
