/*
 * What a hit does, from the routine's call to its way back. With the files that it uses, it takes no lock and calls
 * nothing in libc, and is compiled to use integer registers only, since the others still hold the program's values.
 */
#include "core/hit/dispatch.h"

#include <unwind.h>

#include "base/sparse_memory.h"
#include "core/hit/assisted_hits.h"
#include "core/hit/posted_calls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/run_hooks.h"
#include "core/hit/small_stack.h"
#include "core/hit/watched_calls.h"

/* More than a short function of the loader and a hit's frame take, and less than that with a signal's frame. */
#define OWN_CALL_DEPTH (ARCH_CALL_SP_CFA + 512)

static void watch_exit(struct probe_hit *hit, void *unused)
{
	(void)hit;
	(void)unused;
	thread_watch_exit();
}

OUT_OF_LINE struct thread *hit_begin_blocked(struct frame *frame, const struct hot_site *site)
{
	struct thread *thread = this_thread.self;
	bool first = !thread;

	if (this_thread.muted || this_thread.own_call_sp - frame_call_sp(frame) < OWN_CALL_DEPTH)
		return NULL;
	if (!thread || *hot_thread_place() != &thread->hot)
		thread = thread_join();
	if (!thread) {
		ADD(unattributed_misses, 1);
		return NULL;
	}
	if (small_stack_refuses_hit(thread, (uintptr_t)frame, site)) {
		miss_site(thread, site, frame->state.phase);
		return NULL;
	}
	for (; thread_in_handler(thread, (uintptr_t)frame); thread = thread->inner) {
		if (!thread_inner(thread)) {
			miss_site(thread, site, frame->state.phase);
			return NULL;
		}
	}
	thread_mark(thread, frame, site);
	if (thread->outer)
		*thread->running_cells = thread->cells;
	if (first)
		call_once_a_thread(frame, watch_exit, NULL);
	return thread;
}

/* Returns the thread, marked, if handlers may run. */
static ALWAYS_INLINE struct thread *begin(struct frame *frame, const struct hot_site *site, enum hit_phase phase)
{
	struct thread *thread = (struct thread *)*hot_thread_place();

	frame->state.site = site;
	frame->state.phase = phase;
	frame->state.moved = frame->state.sp_set = frame->state.declined = false;
	frame_open(frame);
	frame->hit.skipped = 0;
	frame->hit.caller = site->entry && phase != HIT_AFTER ? (void *)real_caller(frame_return_address(frame)) : NULL;
	if (__builtin_expect(!thread || thread->hot.mark != 0, 0))
		return hit_begin_blocked(frame, site);
	thread_mark(thread, frame, site);
	return thread;
}

int hit_personality(int version, int actions, uint64_t exception_class, void *exception, void *context)
{
	struct thread *thread = this_thread.self;

	(void)version;
	(void)exception_class;
	(void)exception;
	(void)context;
	if (actions & _UA_CLEANUP_PHASE && thread) {
		while (thread->inner && thread->inner->hot.mark)
			thread = thread->inner;
		thread_abandon_hit(thread);
	}
	return _URC_CONTINUE_UNWIND;
}

void hit_finish_entry(struct frame *frame, uintptr_t stub)
{
	struct thread *thread = this_thread.self;
	struct call call = {.opened = stub, .stub = stub, .base = frame->hit.call_data};

	if (stub && frame->state.declined)
		thread->hot.top = call.base;
	finish_entry(frame, thread, &call);
}

void hit_enter(struct frame *frame, const struct hot_site *hot)
{
	struct thread *thread = begin(frame, hot, HIT_ENTRY);
	const struct site *site = (const struct site *)hot;
	const struct hot_hook *sole;
	struct call call;

	if (!thread) {
		pass_blocked(frame, site);
		return;
	}
	call.opened = false;
	sole = LOAD(hot->sole);
	if (hook_path((const struct hook *)sole) == PATH_FULL) {
		frame->state.hook = sole;
		call_full(frame, sole->on_entry, sole->data);
	} else if (site_has_assists(site)) {
		enter_assisted(frame, thread, site);
		return;
	} else {
		call.is_guarded = false;
		call.chain = 0;
		run_entries(frame, thread, site, &call);
	}
	finish_entry(frame, thread, &call);
}

static void leave_site(struct frame *frame, struct thread *thread, const struct hot_site *hot, uintptr_t sp)
{
	const struct site *site = (const struct site *)hot;

	frame->state.site = hot;
	if (!end_records(frame, thread, site, sp, HIT_LEFT) && calls_recall(thread, sp, hot))
		end_records(frame, thread, site, sp, HIT_LEFT);
}

static void leave_chain(struct frame *frame, struct thread *thread, uintptr_t return_address, uintptr_t sp)
{
	const struct watched_call *watched = watched_call_at(thread, sp);
	uintptr_t first = return_address;

	if (watched && watched->return_address == return_address) {
		call_unpost(sp, watched);
		first = watched_call_pop(thread).chain;
	}
	EACH_SLOT(first, 0, slot)
		leave_site(frame, thread, slot->site, sp);
}

bool hit_watches_below(uintptr_t sp)
{
	for (const struct thread *thread = LOAD(watch_epoch) ? this_thread.self : NULL; thread; thread = thread->inner)
		if (watched_calls_below(thread, sp - ARCH_CALL_SP_CFA))
			return true;
	return false;
}

typedef void call_ender(struct frame *frame, struct thread *thread, uintptr_t return_address, uintptr_t sp);

/* The mark keeps signals off a block. It stands for one site only, so it is the peek that a detach waits for. */
static void end_in_block(struct thread *thread, uintptr_t return_address, uintptr_t sp, const struct probe_hit *within,
			 call_ender *end)
{
	static const struct hot_site any_site;
	const struct return_slot *slot = return_slot_at(return_address);
	bool is_free = thread_is_idle(thread), outermost;
	void *cells = *thread->running_cells;
	struct frame frame;

	if (!is_free && !(within && thread_runs_hit(thread, within)))
		return;
	zero_words(&frame, sizeof frame);
	frame.hit.stack_args = (uint64_t *)(sp + ARCH_STACK_ARGS);
	frame.hit.caller = (void *)real_caller(return_address);
	frame.state.phase = HIT_LEFT;
	if (is_free)
		thread_mark(thread, &frame, slot ? slot->site : &any_site);
	outermost = thread_peek(thread);
	*thread->running_cells = thread->cells;
	end(&frame, thread, return_address, sp - ARCH_CALL_SP_CFA);
	thread_end_peek(thread, outermost);
	if (is_free)
		thread_unmark(thread);
	*thread->running_cells = cells;
}

void hit_left(uintptr_t return_address, uintptr_t sp, const struct probe_hit *within)
{
	if (!return_slot_at(return_address) && !hit_watches_below(sp))
		return;
	for (struct thread *thread = this_thread.self; thread && thread->running_cells; thread = thread->inner)
		end_in_block(thread, return_address, sp, within, leave_chain);
}

/* The hook that made a record, if the call's own stub is not on the stack. Only the stubs lead from a key to a site. */
static const struct hook *hook_without_stub(const struct call_record *record, uintptr_t return_address)
{
	if (!record || record->key == WATCHED_KEY)
		return NULL;
	EACH_SLOT(return_address, 0, slot)
		if (hook_of((const struct site *)slot->site, record))
			return NULL;
	for (const struct return_slot *slot = return_slots; slot < return_slots + LOAD(stub_supply.mapped); slot++) {
		const struct hot_site *site = LOAD(slot->return_address) == return_address ? LOAD(slot->site) : NULL;
		const struct hook *hook = site ? hook_of((const struct site *)site, record) : NULL;

		if (hook)
			return hook;
	}
	return NULL;
}

static void leave_without_stub(struct frame *frame, struct thread *thread, uintptr_t return_address, uintptr_t sp)
{
	const struct hook *hook = hook_without_stub(calls_newest_at(thread, sp), return_address);

	if (!hook)
		return;
	calls_leave(thread, sp);
	leave_site(frame, thread, &hook->site->hot, sp);
}

static bool run_cut(struct frame *frame, struct call_record *record, uintptr_t return_address)
{
	const struct hook *hook = hook_without_stub(record, return_address);

	if (hook && hook_is_live(hook) && hook->group->probe->on_cut) {
		frame->state.site = &hook->site->hot;
		frame->state.hook = &hook->hot;
		frame->hit.call_data = record_start(record);
		hook->group->probe->on_cut(&frame->hit, hook->hot.data);
	}
	return hook;
}

/* A record is pushed before its entry handler runs, and popped before its return handler does. */
static void leave_cut(struct frame *frame, struct thread *thread, uintptr_t return_address, uintptr_t sp)
{
	struct call_record *top = record_below(thread->hot.top);

	run_cut(frame, calls_popped_at(thread, sp), return_address);
	if (top->sp == sp && run_cut(frame, top, return_address))
		thread->hot.top = record_start(top);
	leave_without_stub(frame, thread, return_address, sp);
}

void hit_left_midway(struct thread *thread, uintptr_t return_address, uintptr_t sp, const struct probe_hit *within,
		     bool is_cut)
{
	if (thread->running_cells && (is_cut || calls_newest_at(thread, sp - ARCH_CALL_SP_CFA)))
		end_in_block(thread, return_address, sp, within, is_cut ? leave_cut : leave_without_stub);
}

static ALWAYS_INLINE void finish_return(struct frame *frame)
{
	if (!frame->state.moved)
		frame->pc = frame_return_address(frame);
	if (frame->state.moved || frame->state.sp_set)
		frame_exit_jump(frame);
	else
		frame_exit_return(frame);
}

void hit_finish_return(struct frame *frame)
{
	thread_unmark(this_thread.self);
	finish_return(frame);
}

void hit_leave(struct frame *frame, const struct hot_site *hot)
{
	struct thread *thread = begin(frame, hot, HIT_RETURN);

	if (thread) {
		frame->pc = (uintptr_t)frame->hit.caller;
		if (!run_returns(frame, thread, hot) && !return_slot_at(frame_return_address(frame)))
			drop_records(thread, frame_call_sp(frame));
		thread_unmark(thread);
	}
	finish_return(frame);
}

void hit_after(struct frame *frame, const struct hot_site *hot)
{
	struct thread *thread = begin(frame, hot, HIT_AFTER);

	if (thread) {
		EACH_HOOK_OF_SITE((const struct site *)hot, hook)
			if (hook_is_live(hook) && !hook->group->assists && hook->group->probe->opts.on_after)
				run_unrecorded(frame, hook, hook->group->probe->opts.on_after,
					       &hook->group->probe->after_path);
		thread_unmark(thread);
	}
	if (frame->state.moved || frame->state.sp_set)
		frame_exit_jump(frame);
	else
		frame_exit_after(frame);
}

void no_handler(struct probe_hit *hit, void *data)
{
	(void)hit;
	(void)data;
}
