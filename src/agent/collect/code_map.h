/* Which module and function an address lies in. All but the first are for hits, light ones too. */
#pragma once

#include "agent/collect/collector.h"

/* Within an operation, with the modules as they are now. */
int code_map_update(struct collector *collector, const struct vec *asked_modules);

struct stack_frame frame_at(struct collector *collector, uintptr_t return_address);
bool is_in_from_module(const struct collector *collector, uintptr_t address);

/* `probe` is asked the first time. Returns NULL for an address in no module. */
const char *function_name_at(struct collector *collector, uintptr_t address);
