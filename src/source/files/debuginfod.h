/* Fetches a debug file from the servers that DEBUGINFOD_URLS names, or from the cache of earlier fetches. */
#pragma once

#include "core/elf/elf_file.h"

/* Returns a descriptor, or -1. */
int debuginfod_fetch(struct bytes build_id);
