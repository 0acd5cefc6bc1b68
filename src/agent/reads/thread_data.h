/* Finds a library's thread-local data as a debugger does: from the loader's tables, with no lock and no allocation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Within an operation. Finds out where those tables are. */
void thread_data_prepare(void);

/*
 * At a hit, for the module whose dynamic section lies at this address. Returns false if the thread has no such data,
 * which a library that was loaded late gets only when its code first uses it.
 */
bool thread_data_find(uintptr_t dynamic_section, uint64_t *start);
