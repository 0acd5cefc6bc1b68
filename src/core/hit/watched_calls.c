#include "core/hit/watched_calls.h"

#include "core/hit/open_calls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/site_table.h"
#include "core/hit/thread.h"
#include "exit_route.h"

#define INSET_MAX 8 /* past a landing pad, or at the usual local entry */
#define INSET_STEP 4

_Static_assert(sizeof(struct watched_call) + RECORD_SIZE == WATCHED_KEY, "its key is its size");

uint32_t watch_epoch;

struct watched_call *watched_call_at(struct thread *thread, uintptr_t sp)
{
	struct call_record *top;

	calls_leave(thread, sp);
	top = record_below(thread->hot.top);
	if (top->sp != sp || top->key != WATCHED_KEY) {
		calls_recall(thread, sp, NULL);
		top = record_below(thread->hot.top);
	}
	return top->sp == sp && top->key == WATCHED_KEY ? (struct watched_call *)record_start(top) : NULL;
}

struct watched_call watched_call_pop(struct thread *thread)
{
	const struct watched_call *call = (struct watched_call *)record_start(record_below(thread->hot.top));

	thread->hot.top = (char *)call;
	return (struct watched_call){call->return_address, call->chain, call->function, call->epoch, call->is_jumping};
}

bool watched_call_push(struct thread *thread, uintptr_t sp, const struct watched_call *call)
{
	struct watched_call *pushed = calls_push(thread, sp, WATCHED_KEY);

	if (!pushed)
		return false;
	pushed->return_address = call->return_address;
	pushed->chain = call->chain;
	pushed->function = call->function;
	pushed->epoch = call->epoch;
	return true;
}

bool watched_calls_below(const struct thread *thread, uintptr_t sp)
{
	for (struct call_record *record = record_below(thread->hot.top); record->sp <= sp && record->key;
	     record = record_below(record_start(record)))
		if (record->key == WATCHED_KEY)
			return true;
	return false;
}

/* A replaced function is left at once, by no exit of its own. */
const struct hook *site_arrival(const struct site *site, const struct probe *probe)
{
	const struct hook *found = NULL;
	uint32_t oldest = UINT32_MAX;

	EACH_HOOK_OF_SITE(site, hook) {
		const struct assist *assist = hook_assist(hook);
		const struct probe *owner = hook->group->probe;
		uint32_t since = LOAD(owner->watches_since);

		if (owner->replaces && LOAD(owner->armed))
			return NULL;
		if (assist && assist->kind == ASSIST_ARRIVAL && since && since < oldest && (!probe || owner == probe)) {
			found = hook;
			oldest = since;
		}
	}
	return found;
}

/* Returns the start of the function that a jump to `target` calls, if the probe watches that; else 0. */
static uintptr_t watched_function(struct thread *thread, uintptr_t target, const struct probe *probe)
{
	bool outermost = thread_peek(thread);
	uintptr_t function = 0;

	for (size_t inset = 0; !function && inset <= INSET_MAX; inset += INSET_STEP) {
		const struct site *site = site_find(target + inset);
		const struct hook *arrival = site ? site_arrival(site, probe) : NULL;

		function = arrival && hook_assist(arrival)->function <= target ? hook_assist(arrival)->function : 0;
	}
	thread_end_peek(thread, outermost);
	return function;
}

/* Until the loader has bound a slot, that leads back into its own module. */
static uintptr_t follow_slot(struct thread *thread, const struct hook *hook)
{
	const struct assist *jump = hook_assist(hook);
	uintptr_t bound = LOAD(*(const uintptr_t *)jump->slot);
	uintptr_t function = watched_function(thread, bound, hook->group->probe);

	if (function || bound - hook->group->low >= hook->group->high - hook->group->low)
		return function;
	return watched_function(thread, jump->target, hook->group->probe);
}

/*
 * A record may be left from a call that never came to an exit. Each watched call replaces that, so it can be taken for
 * another only if that began unwatched: before the epoch, or with a stub.
 */
static bool is_call_of(const struct hook *hook, const struct watched_call *call, struct frame *frame)
{
	const struct assist *exit = hook_assist(hook);
	uint32_t since = LOAD(hook->group->probe->watches_since);
	uintptr_t return_address = frame_return_address(frame);

	return hook_is_exit(hook) && exit->function == call->function && since && since <= call->epoch &&
	       (return_address == call->return_address || !return_slot_at(return_address));
}

static bool stays_within(struct frame *frame, const struct assist *exit)
{
	return exit->kind == ASSIST_JUMP_INDIRECT && !exit->slot &&
	       frame_route_target(frame, exit->route) - exit->function < exit->size;
}

static enum departure departure_unrecorded(struct frame *frame)
{
	EACH_HOOK_OF_SITE((const struct site *)frame->state.site, hook)
		if (hook_is_exit(hook) && frame_takes_route(frame, hook_assist(hook)->route) &&
		    !stays_within(frame, hook_assist(hook)))
			return DEPARTS_UNRECORDED;
	return DEPARTS_NOT;
}

/* Any probe that has an assist here may have a record in the chain, so all of them must watch the callee. */
enum departure departure_at(struct frame *frame, struct thread *thread, struct watched_call *call)
{
	uintptr_t callee = 0;

	EACH_HOOK_OF_SITE((const struct site *)frame->state.site, hook) {
		const struct assist *exit = hook_assist(hook);
		uintptr_t target;

		if (!call || call->is_jumping || !is_call_of(hook, call, frame))
			continue;
		if (!frame_takes_route(frame, exit->route))
			return DEPARTS_NOT;
		if (exit->kind == ASSIST_RETURN)
			return DEPARTS_RETURNING;
		if (exit->slot) {
			callee = follow_slot(thread, hook);
		} else {
			target = exit->kind == ASSIST_JUMP ? exit->target : frame_route_target(frame, exit->route);
			callee = watched_function(thread, target, hook->group->probe);
			if (!callee && stays_within(frame, exit))
				return DEPARTS_NOT;
		}
		if (!callee)
			return DEPARTS_UNWATCHED;
	}
	if (!callee)
		return departure_unrecorded(frame);
	call->function = callee;
	call->is_jumping = true;
	return DEPARTS_WATCHED;
}
