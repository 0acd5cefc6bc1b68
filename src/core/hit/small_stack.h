/*
 * A program sizes an alternate signal stack for its own handlers. While a thread runs on a small one, its mark is never
 * 0, so each hit takes the general path, which first looks whether the rest of it will fit.
 */
#pragma once

#include <signal.h>

#include "core/hit/thread_block.h"

/* What a hit takes at most below its frame, in an optimised build: on the light path, and if it walks the stack. */
#ifdef __OPTIMIZE__
#define STACK_UNIT 1024
#else
#define STACK_UNIT 2304
#endif
#define LIGHT_HIT_STACK (3 * STACK_UNIT)
#define WALKING_HIT_STACK (8 * STACK_UNIT)

/* Around a signal handler. The first takes the alternate stack of its context, and returns what the second needs. */
struct small_stack small_stack_enter(const stack_t *stack);
void small_stack_leave(struct small_stack before);

/* Before a system call of the program, on a signal stack of any size. It may discard what that call would. */
bool small_stack_lacks_for_call(size_t bytes);

/* These take the thread's outermost block. The second also notices a handler that was left by a jump. */
bool small_stack_lacks(const struct thread *thread, uintptr_t here, size_t bytes);
bool small_stack_refuses_hit(struct thread *thread, uintptr_t frame, const struct hot_site *site);
