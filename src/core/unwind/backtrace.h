/* Walks this thread's stack. */
#pragma once

#include "core/unwind/walk.h"

/* Starts a walk at the caller of the function that was hit. For a full handler, or one for a call that is left. */
void walk_from_hit(struct walk *walk, const struct probe_hit *hit);

bool is_in_signal_handler(void);

/*
 * Walks up to the frame that has this stack pointer, and returns whether there is one. `visit`, unless it is NULL, gets
 * each return address on the way, and the stack pointer that its call would return with.
 */
typedef void call_visitor(uintptr_t return_address, uintptr_t sp, void *context);
bool walk_to_frame(uintptr_t sp, call_visitor *visit, void *context);
