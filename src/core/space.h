/* Finds address space for detours, near their sites and out of the way of the heap and the stack. */
#pragma once

#include "arch/arch.h"

#define LOWEST 0x10000UL
#define HEAP_ROOM (256UL << 20) /* left free above the program break, where there is a choice */

/* Where the main stack may come to grow, and nothing should be mapped above. */
uintptr_t stack_floor(void);

/* Maps executable pages exactly there, if that is free. */
bool map_code(uintptr_t address, size_t size);

/* The start of DETOUR_MAX free bytes within [low, high], as close to `near` as is easy; or 0. */
uintptr_t space_for_detour(uintptr_t low, uintptr_t high, uintptr_t near);

/* Keeps the bytes that space_for_detour() last returned, up to `end`. */
void space_keep_detour(uintptr_t end);
