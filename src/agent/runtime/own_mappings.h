/* A list of all that the agent has mapped, so that it can leave a process. Hits map memory too, so it takes no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Until it is set, nothing is listed. */
extern bool lists_own_mappings;

/* Makes a call of mmap(), munmap() or mremap(), and notes what it does to the address space. */
long listed_system_call(long number, long a, long b, long c, long d, long e, long f);

void own_mappings_each(void (*visit)(uintptr_t start, uintptr_t end, void *context), void *context);

/* After this only the agent's image is left, and no more of its code may run than returns. */
void own_mappings_unmap(void);
