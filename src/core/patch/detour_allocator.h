/* Finds address space for detours, near their sites and out of the way of the heap and the stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOWEST 0x10000UL

/* Where the main stack may come to grow, and nothing should be mapped above. */
uintptr_t stack_floor(void);

/* The start of DETOUR_MAX free bytes within [low, high], as close to `near` as is easy; or 0. */
uintptr_t detour_space_find(uintptr_t low, uintptr_t high, uintptr_t near);

/* Keeps the bytes that detour_space_find() last returned, up to `end`. */
void detour_space_keep(uintptr_t end);
