/* Runs a site's hooks, at a call's entry and at its end. What every general hit does is inline. */
#pragma once

#include "core/hit/hook.h"
#include "core/hit/open_calls.h"
#include "core/hit/thread.h"
#include "core/hit/thread_storage.h"

/* One call's way to its return handlers. */
struct call {
	bool opened, repeats;
	bool marks_loop; /* it returns through its stub even with no record, so that a loop's later passes show */
	bool is_guarded; /* its function must see its real caller */
	uintptr_t stub;
	uintptr_t chain; /* if it is watched: what stands for its return address; otherwise 0 */
	char *base;	 /* the top of the thread's records before this call's */
};

void run_entries(struct frame *frame, struct thread *thread, const struct site *site, struct call *call);

void run_handler(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path,
		 void *call_data);

/* For a call whose return will not be seen. */
void run_unrecorded(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path);

/* Hits in Go code share this step. */
void hit_count(struct frame *frame, struct thread *thread, const struct hook *hook);

/* Counts a miss for each probe that has a handler for this phase at the site. */
void miss_site(struct thread *thread, const struct hot_site *site, enum hit_phase phase);

static ALWAYS_INLINE void call_full(struct frame *frame, probe_handler *handler, void *data)
{
	int *program_errno = thread_errno();

	frame->state.saved_errno = *program_errno;
	arch_call_full(frame, data, handler);
	*program_errno = frame->state.saved_errno;
}

/* For what sets a thread up. The agent's code for that uses only integers, so it is spared the stack for the rest. */
static ALWAYS_INLINE void call_once_a_thread(struct frame *frame, probe_handler *handler, void *data)
{
#ifdef AGENT
	handler(&frame->hit, data);
#else
	call_full(frame, handler, data);
#endif
}

static inline bool takes_stub(const struct thread *thread, const struct call *call)
{
	return call->opened && (thread->hot.top != call->base || call->marks_loop);
}

static ALWAYS_INLINE void finish_entry(struct frame *frame, struct thread *thread, const struct call *call)
{
	const struct site *site = (const struct site *)frame->state.site;
	uintptr_t resume = frame->hit.skipped && site->hot.entry ? frame_skip(frame) : LOAD(site->hot.resume);

	if (frame->state.moved || frame->state.sp_set) {
		if (call->opened)
			thread->hot.top = call->base;
		if (!frame->state.moved)
			frame->pc = LOAD(site->current)->code + LOAD(site->current)->layout.body;
		frame_exit_jump(frame);
	} else if (takes_stub(thread, call)) {
		frame_exit_through(frame, resume, call->stub);
	} else {
		frame_exit_resume(frame, resume);
	}
	thread_unmark(thread);
}

/*
 * The records at this sp are those of a whole chain of tail calls, and of hooks since detached. Runs this site's, from
 * the newest, and pops them with all that lies above. Returns whether it found one.
 */
static ALWAYS_INLINE bool end_records(struct frame *frame, struct thread *thread, const struct site *site, uintptr_t sp,
				      enum hit_phase phase)
{
	const struct hook *first = NULL;

	for (struct call_record *record = record_below(thread->hot.top); record->sp == sp;
	     record = record_below(record_start(record))) {
		const struct hook *hook = hook_of(site, record);

		/* Keys rise along a site's hooks, so a record that breaks the order is an older call's. */
		if (!hook || (first && hook->hot.key >= first->hot.key))
			continue;
		first = hook;
		thread->hot.top = record_start(record);
		if (!hook_is_live(hook))
			continue;
		if (phase == HIT_RETURN) {
			run_handler(frame, hook, hook->hot.on_return, &hook->group->probe->return_path,
				    record_start(record));
		} else if (hook->group->probe->on_left) {
			frame->state.hook = &hook->hot;
			frame->hit.call_data = record_start(record);
			hook->group->probe->on_left(&frame->hit, hook->hot.data);
		}
	}
	return first;
}

/* Once a whole chain has ended, what is left of it are the records of hooks since detached. */
static inline void drop_records(struct thread *thread, uintptr_t sp)
{
	while (record_below(thread->hot.top)->sp == sp)
		thread->hot.top = record_start(record_below(thread->hot.top));
}

/* Returns whether a hook of the site had a record. */
static ALWAYS_INLINE bool run_returns(struct frame *frame, struct thread *thread, const struct hot_site *hot)
{
	const struct site *site = (const struct site *)hot;
	uintptr_t sp = frame_call_sp(frame);
	bool any;

	calls_leave(thread, sp);
	any = record_below(thread->hot.top)->sp == sp;
	if (end_records(frame, thread, site, sp, HIT_RETURN))
		return true;
	if (calls_recall(thread, sp, hot))
		return end_records(frame, thread, site, sp, HIT_RETURN);
	if (!any)
		miss_site(thread, hot, HIT_RETURN);
	return false;
}
