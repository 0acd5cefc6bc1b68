/* Makes the table that .eh_frame_hdr would hold, which a static program lacks, as does all that musl-gcc links. */
#pragma once

#include "core/elf/elf_file.h"

/* Maps it somewhere below `low`, which is where the program starts. It is empty if that fails. */
struct bytes eh_frame_index(struct bytes section, uintptr_t low);
