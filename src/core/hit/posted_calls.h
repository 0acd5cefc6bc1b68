/*
 * A stub travels with its call, and shows that a return was to be seen. A watched call has only its thread's records,
 * so it is also posted in a table that all threads share. That tells an exit which finds no record whether the call
 * began unseen, or has moved from another thread, outlasted a disable, or been forgotten.
 */
#pragma once

#include "core/hit/watched_calls.h"

/* These two do nothing for a call that no hook waits for. */
void call_post(uintptr_t sp, const struct watched_call *call);
void call_unpost(uintptr_t sp, const struct watched_call *call);

/* A call with no record is leaving by the frame's site. If it was posted, its returns are missed. */
void call_miss_if_posted(struct frame *frame, struct thread *thread);
