#include "core/hit/assisted_hits.h"

#include "core/hit/posted_calls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/run_hooks.h"
#include "core/hit/watched_calls.h"

static void miss_chain(struct thread *thread, uintptr_t first, uintptr_t last)
{
	EACH_SLOT(first, last, slot)
		miss_site(thread, slot->site, HIT_RETURN);
}

/* Returns how many stubs have called the function, of which none is to be returned to. */
static unsigned restore_caller(struct frame *frame)
{
	const struct return_slot *slot = return_slot_at(frame_return_address(frame));

	if (!slot)
		return 0;
	frame_set_return_address(frame, slot->caller);
	return slot->depth + 1;
}

/* No replacement of ours reads its caller. */
static bool is_guarded(const struct site *site)
{
	bool has_guard = false;

	EACH_HOOK_OF_SITE(site, hook) {
		if (hook->group->probe->replaces && hook->group->probe->internal)
			return false;
		has_guard |= hook_assist(hook) && hook_assist(hook)->kind == ASSIST_GUARD;
	}
	return has_guard;
}

void pass_blocked(struct frame *frame, const struct site *site)
{
	struct thread *thread = this_thread.self;
	unsigned unstacked = 0;

	if (LOAD(site->hook_kinds) & 1U << ASSIST_GUARD) {
		if (thread)
			miss_chain(thread, frame_return_address(frame), 0);
		unstacked = restore_caller(frame);
	}
	if (unstacked && arch_has_shadow_stack())
		frame_exit_unstacking(frame, LOAD(site->hot.resume), unstacked);
	else
		frame_exit_resume(frame, LOAD(site->hot.resume));
}

/* Takes up the call that has jumped here, or else starts one. One that jumped before the epoch has long gone on. */
static void arrive(struct frame *frame, struct thread *thread, const struct hook *arrival, struct watched_call *watched)
{
	uintptr_t sp = frame_call_sp(frame), function = hook_assist(arrival)->function;
	bool goes_on = watched_call_at(thread, sp);

	if (goes_on) {
		*watched = watched_call_pop(thread);
		goes_on = watched->is_jumping && watched->function == function &&
			  watched->epoch >= LOAD(arrival->group->probe->watches_since);
	}
	if (goes_on) {
		call_unpost(sp, watched);
	} else {
		watched->return_address = watched->chain = frame_return_address(frame);
		watched->function = function;
		watched->epoch = LOAD(watch_epoch);
	}
	calls_enter(thread, sp, goes_on || return_slot_at(watched->return_address));
}

/*
 * Runs the return handlers of the watched call on top, each as if its stub had been returned to, but before the
 * instruction that returns. Returns whether the thread is still to run that.
 */
static bool return_watched(struct frame *frame, struct thread *thread)
{
	struct watched_call watched = watched_call_pop(thread);
	uintptr_t in_place = frame_return_address(frame); /* it may be signed */

	if (watched.chain == watched.return_address)
		return true;
	call_unpost(frame_call_sp(frame), &watched);
	frame->state.phase = HIT_RETURN;
	frame_open(frame);
	frame_set_return_address(frame, watched.return_address);
	frame->pc = real_caller(watched.return_address);
	frame->hit.caller = (void *)frame->pc;
	EACH_SLOT(watched.chain, watched.return_address, slot) {
		frame->state.site = slot->site;
		thread_mark(thread, frame, slot->site);
		run_returns(frame, thread, slot->site);
	}
	if (frame->state.moved || frame->state.sp_set) {
		frame->pc = frame->state.moved ? frame->pc : watched.return_address;
		frame_exit_jump(frame);
		return false;
	}
	frame_set_return_address(frame, in_place);
	frame_skip(frame);
	return true;
}

/* Whether a call that some hook waits for may have its stub now. A shadow stack would hold only one return address. */
static bool may_take_stub(struct frame *frame, const struct watched_call *watched)
{
	return frame_return_address(frame) == watched->return_address &&
	       return_stub_is_allowed(watched->return_address) &&
	       (return_slot_at(watched->chain)->return_address == watched->return_address || !arch_has_shadow_stack());
}

/* The call on top is leaving for code whose exits are not watched. Returns the stub that is to see its return, or 0. */
static uintptr_t give_up_watching(struct frame *frame, struct thread *thread, bool may_divert)
{
	struct watched_call watched = watched_call_pop(thread);

	if (watched.chain == watched.return_address)
		return 0;
	call_unpost(frame_call_sp(frame), &watched);
	if (may_divert && may_take_stub(frame, &watched))
		return watched.chain - ARCH_STUB_RETURN;
	miss_chain(thread, watched.chain, watched.return_address);
	return 0;
}

/* Whether a probe wants the return here, and does not watch the exits itself. Another's may go at any moment. */
static bool counts_on_stub(const struct site *site, const struct hook *arrival)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook->hot.on_return && hook->group->probe != arrival->group->probe && hook_is_live(hook) &&
		    !site_arrival(site, hook->group->probe))
			return true;
	return false;
}

/* `unstacked` is what restore_caller() said. */
static void finish_assisted(struct frame *frame, struct thread *thread, const struct site *site, unsigned unstacked)
{
	struct watched_call *watched = watched_call_at(thread, frame_call_sp(frame));
	bool skips = frame->hit.skipped && site->hot.entry, must_unstack = unstacked && arch_has_shadow_stack();
	uintptr_t resume = skips ? frame_skip(frame) : LOAD(site->hot.resume), stub = 0;
	enum departure departure = !skips    ? departure_at(frame, thread, watched)
				   : watched ? DEPARTS_RETURNING
					     : DEPARTS_NOT;

	if (departure == DEPARTS_UNRECORDED)
		call_miss_if_posted(frame, thread);
	if (departure == DEPARTS_RETURNING && !return_watched(frame, thread))
		return;
	if (departure == DEPARTS_UNWATCHED)
		stub = give_up_watching(frame, thread, !must_unstack);
	if (stub)
		frame_exit_through(frame, resume, stub);
	else if (must_unstack)
		frame_exit_unstacking(frame, resume, unstacked);
	else
		frame_exit_resume(frame, resume);
}

void enter_assisted(struct frame *frame, struct thread *thread, const struct site *site)
{
	unsigned kinds = LOAD(site->hook_kinds);
	const struct hook *arrival = kinds & 1U << ASSIST_ARRIVAL ? site_arrival(site, NULL) : NULL;
	struct watched_call watched;
	unsigned unstacked = 0;
	struct call call;

	call.opened = false;
	call.is_guarded = kinds & 1U << ASSIST_GUARD && is_guarded(site);
	if (arrival)
		arrive(frame, thread, arrival, &watched);
	call.chain = arrival ? watched.chain : 0;
	if (kinds & ORDINARY_HOOKS)
		run_entries(frame, thread, site, &call);
	if (frame->state.moved || frame->state.sp_set ||
	    (!arrival && site->hot.entry && (frame->hit.skipped || takes_stub(thread, &call)))) {
		finish_entry(frame, thread, &call);
		return;
	}
	/* Where the exits are watched, the calls that led here by tail calls end at those. */
	if (call.is_guarded) {
		if (!arrival && return_slot_at(frame_return_address(frame))) {
			miss_chain(thread, frame_return_address(frame), 0);
			drop_records(thread, frame_call_sp(frame));
		}
		unstacked = restore_caller(frame);
		watched.return_address = frame_return_address(frame);
	}
	if (arrival) {
		if (takes_stub(thread, &call))
			watched.chain = call.stub + ARCH_STUB_RETURN;
		if (takes_stub(thread, &call) && !call.is_guarded && counts_on_stub(site, arrival) &&
		    may_take_stub(frame, &watched)) {
			finish_entry(frame, thread, &call);
			return;
		}
		if (watched_call_push(thread, frame_call_sp(frame), &watched)) {
			call_post(frame_call_sp(frame), &watched);
		} else {
			miss_chain(thread, watched.chain, watched.return_address);
			thread->hot.top = call.opened ? call.base : thread->hot.top;
		}
	}
	if (kinds & EXIT_ASSISTS || frame->hit.skipped || unstacked)
		finish_assisted(frame, thread, site, unstacked);
	else
		frame_exit_resume(frame, LOAD(site->hot.resume));
	thread_unmark(thread);
}
