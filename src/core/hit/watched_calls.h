/*
 * Calls that keep their return address, and are watched at their function's exits. Such a call has one more record, on
 * top of those of its hooks. That holds the stub which would have been its return address, and so stands for the whole
 * chain of tail calls.
 */
#pragma once

#include "core/hit/hook.h"
#include "core/hit/thread_block.h"

struct watched_call {
	uintptr_t return_address;
	uintptr_t chain;    /* a stub's return, whose slots lead to `return_address`; or that itself */
	uintptr_t function; /* the start of the one that the call is in, or is jumping to */
	uint32_t epoch;
	bool is_jumping;
};

/* Counts the times that a probe's exits have come to be all patched; see probe.watches_since. */
extern uint32_t watch_epoch;

/* The call at `sp`, brought to the top of the thread's records; or NULL. */
struct watched_call *watched_call_at(struct thread *thread, uintptr_t sp);

/* Takes that one off. */
struct watched_call watched_call_pop(struct thread *thread);
bool watched_call_push(struct thread *thread, uintptr_t sp, const struct watched_call *call);

/* Whether a call on the stack of records, at or below `sp`, is watched. */
bool watched_calls_below(const struct thread *thread, uintptr_t sp);

/* The site's arrival, if calls from there on come to the exits of `probe`, or with NULL of any: then the oldest. */
const struct hook *site_arrival(const struct site *site, const struct probe *probe);

static inline bool hook_is_exit(const struct hook *hook)
{
	return hook_assist(hook) && hook_assist(hook)->kind >= ASSIST_RETURN;
}

enum departure {
	DEPARTS_NOT,
	DEPARTS_RETURNING,
	DEPARTS_WATCHED, /* by a tail call, to a function that is watched too. `call` says so now */
	DEPARTS_UNWATCHED,
	DEPARTS_UNRECORDED, /* a call is leaving, but not `call` */
};

/* What the instruction of the frame's site is about to do with a call. `call` may be NULL. */
enum departure departure_at(struct frame *frame, struct thread *thread, struct watched_call *call);
