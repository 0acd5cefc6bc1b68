/* Goes from one frame to its caller's, with every register and no cache. It takes no lock, and never faults. */
#pragma once

#include "core/unwind/frame_code.h"
#include "core/unwind/registers.h"
#include "core/unwind/stack_memory.h"

/* The tables of loaded modules are trusted to lie in readable memory, as every unwinder trusts them. */
#define LOADED_MEMORY ((struct bytes){(const uint8_t *)4096, UINTPTR_MAX - 4096})

void frame_code_find(uintptr_t pc, bool is_stopped, struct frame_code *code);

/* Returns false if the caller cannot be found, and the registers then mean nothing. */
bool frame_leave(struct registers *registers, const struct frame_code *code, struct stack_memory *memory);

/* Both of the above. */
bool frame_step(struct registers *registers, struct stack_memory *memory);
