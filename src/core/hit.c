/*
 * What a hit does, in full. It takes no lock and calls nothing in libc, and it is compiled to use integer registers
 * only, since the others still hold the program's values.
 */
#include <unwind.h>

#include "core/calls.h"
#include "core/returns.h"
#include "core/site.h"

static ALWAYS_INLINE void call_full(struct frame *frame, probe_handler *handler, void *data)
{
	int *program_errno = thread_errno();

	frame->state.saved_errno = *program_errno;
	arch_call_full(frame, data, handler);
	*program_errno = frame->state.saved_errno;
}

static void miss_site(struct thread *thread, const struct hot_site *site, enum hit_phase phase)
{
	bool outermost = thread_peek(thread);

	EACH_HOOK_OF_SITE((const struct site *)site, hook)
		if (hook_is_live(hook) && !hook->group->guards && !hook->group->probe->replacement &&
		    (phase == HIT_ENTRY || (phase == HIT_RETURN && hook->hot.on_return)))
			probe_miss(hook->group->probe);
	thread_end_peek(thread, outermost);
}

/* Pairs with the membarrier in threads_wait(): a detach sees this mark, or we see its unlink. */
static ALWAYS_INLINE void mark(struct thread *thread, const struct frame *frame, const struct hot_site *site)
{
	__atomic_store_n(&thread->hot.mark, (uint64_t)(uintptr_t)frame << MARK_FRAME_SHIFT | site->tag,
			 __ATOMIC_RELAXED);
	COMPILER_BARRIER();
}

/* For a thread that is muted, new, or in a handler already. */
static OUT_OF_LINE struct thread *begin_blocked(struct frame *frame, const struct hot_site *site)
{
	struct thread *thread = this_thread.self;
	bool first = !thread;

	if (this_thread.muted)
		return NULL;
	if (hot_thread != (struct hot_thread *)thread)
		thread = thread_join();
	if (!thread) {
		ADD(unattributed_misses, 1);
		return NULL;
	}
	if (thread_in_handler(thread, (uintptr_t)frame)) {
		miss_site(thread, site, frame->state.phase);
		return NULL;
	}
	mark(thread, frame, site);
	if (first)
		call_full(frame, thread_watch_exit, thread);
	return thread;
}

/* Returns the thread, marked, if handlers may run. */
static ALWAYS_INLINE struct thread *begin(struct frame *frame, const struct hot_site *site, enum hit_phase phase)
{
	struct thread *thread = (struct thread *)hot_thread;

	frame->state.site = site;
	frame->state.phase = phase;
	frame->state.moved = frame->state.sp_set = frame->state.declined = false;
	frame_open(frame);
	frame->hit.skipped = 0;
	frame->hit.caller = site->entry && phase != HIT_AFTER ? (void *)real_caller(frame_return_address(frame)) : NULL;
	if (__builtin_expect(thread->hot.mark != 0, 0))
		return begin_blocked(frame, site);
	mark(thread, frame, site);
	return thread;
}

static void end(struct thread *thread)
{
	COMPILER_BARRIER();
	__atomic_store_n(&thread->hot.mark, 0, __ATOMIC_RELAXED);
}

int hit_personality(int version, int actions, uint64_t exception_class, void *exception, void *context)
{
	(void)version;
	(void)exception_class;
	(void)exception;
	(void)context;
	if (actions & _UA_CLEANUP_PHASE && this_thread.self)
		end(this_thread.self);
	return _URC_CONTINUE_UNWIND;
}

static void run(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path,
		void *call_data)
{
	frame->state.hook = &hook->hot;
	frame->state.declined = false;
	frame->hit.call_data = call_data;
	if (hook->group->markers && frame->state.phase == HIT_ENTRY)
		call_full(frame, run_at_marker, hook->hot.data);
	else if (LOAD(*path) == PATH_FULL)
		call_full(frame, handler, hook->hot.data);
	else
		handler(&frame->hit, hook->hot.data);
}

/* For a call whose return will not be seen. */
static void run_unrecorded(struct frame *frame, const struct hook *hook, probe_handler *handler, const uint8_t *path)
{
	_Alignas(16) uint64_t call_data[PROBE_CALL_DATA_MAX / 8];

	zero_words(call_data, (uint16_t)hook->hot.key - RECORD_SIZE);
	run(frame, hook, handler, path, call_data);
}

static void fetch_counters(struct probe_hit *hit, void *probe)
{
	const struct probe_opts *opts = &((struct probe *)probe)->opts;

	hit->call_data = opts->thread_counters(opts->counters_data);
}

static void count_in_array(struct frame *frame, struct thread *thread, const struct hook *hook)
{
	struct probe *probe = hook->group->probe;
	uint64_t *counters = thread->hot.counters[probe->counter_set];

	if (!counters) {
		call_full(frame, fetch_counters, probe);
		counters = frame->hit.call_data;
		/* A child of vfork() runs on its parent's block, and must not leave its own array there. */
		if (!this_thread.forking && current_pid() == process_id)
			thread->hot.counters[probe->counter_set] = counters;
	}
	if (counters)
		counters[hook->counter]++;
	else
		probe_miss(probe);
}

/* This function must see its real caller, so the calls that led to it by tail calls return unseen. */
static void drop_tail_chain(struct frame *frame, struct thread *thread)
{
	const struct return_slot *slot = return_slot_at(frame_return_address(frame));

	if (slot)
		frame_set_return_address(frame, slot->caller);
	for (; slot; slot = return_slot_at(slot->return_address))
		miss_site(thread, slot->site, HIT_RETURN);
}

/* One call's way to its return handlers. */
struct call {
	bool opened, repeats;
	uintptr_t stub;
	char *base; /* the top of the thread's records before this call's */
};

static void open_call(struct frame *frame, struct thread *thread, struct call *call)
{
	uintptr_t return_address = frame_return_address(frame);

	call->opened = true;
	call->repeats = returns_through(return_address, frame->state.site);
	call->stub = call->repeats ? 0 : return_stub(return_address, frame->state.site);
	calls_enter(thread, frame_call_sp(frame), return_slot_at(return_address));
	call->base = thread->hot.top;
}

static void enter_with_return(struct frame *frame, struct thread *thread, const struct hook *hook, struct call *call)
{
	struct probe *probe = hook->group->probe;
	char *data;

	if (!call->opened)
		open_call(frame, thread, call);
	data = call->stub ? calls_push(thread, frame_call_sp(frame), hook->hot.key) : NULL;
	if (data) {
		run(frame, hook, hook->hot.on_entry, &probe->entry_path, data);
		if (frame->state.declined)
			thread->hot.top = data;
		return;
	}
	if (!call->repeats)
		probe_miss(probe);
	run_unrecorded(frame, hook, hook->hot.on_entry, &probe->entry_path);
}

static OUT_OF_LINE void run_entries(struct frame *frame, struct thread *thread, const struct site *site,
				    struct call *call)
{
	bool counted = false, guarded = false;

	EACH_HOOK_OF_SITE(site, hook) {
		struct probe *probe = hook->group->probe;

		if (!hook_is_live(hook) || probe->replacement)
			continue;
		if (hook->group->guards)
			guarded = true;
		else if (probe->counter_set)
			count_in_array(frame, thread, hook);
		else if (probe->counts)
			counted = true;
		else if (hook->hot.on_return)
			enter_with_return(frame, thread, hook, call);
		else
			run_unrecorded(frame, hook, hook->hot.on_entry, &probe->entry_path);
	}
	if (counted)
		thread->counts[site->hot.id]++;
	if (guarded && !call->opened && !frame->hit.skipped)
		drop_tail_chain(frame, thread);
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
	} else if (call->opened && thread->hot.top != call->base) {
		frame_exit_through(frame, resume, call->stub);
	} else {
		frame_exit_resume(frame, resume);
	}
	end(thread);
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
	const struct hot_hook *sole;
	struct call call;

	if (!thread) {
		frame_exit_resume(frame, LOAD(hot->resume));
		return;
	}
	call.opened = false;
	sole = LOAD(hot->sole);
	if (hook_path((const struct hook *)sole) == PATH_FULL) {
		frame->state.hook = sole;
		call_full(frame, sole->on_entry, sole->data);
	} else {
		run_entries(frame, thread, (const struct site *)hot, &call);
	}
	finish_entry(frame, thread, &call);
}

/*
 * The records at this sp are those of a whole chain of tail calls, and of hooks since detached. Runs this site's, from
 * the newest, and pops them with all that lies above. Returns whether it found one.
 */
static bool run_returns(struct frame *frame, struct thread *thread, const struct site *site)
{
	const struct hook *first = NULL;

	for (struct call_record *record = record_below(thread->hot.top); record->sp == frame_call_sp(frame);
	     record = record_below(record_start(record))) {
		const struct hook *hook = hook_of(site, record);

		/* Keys rise along a site's hooks, so a record that breaks the order is an older call's. */
		if (!hook || (first && hook->hot.key >= first->hot.key))
			continue;
		first = hook;
		thread->hot.top = record_start(record);
		if (hook_is_live(hook))
			run(frame, hook, hook->hot.on_return, &hook->group->probe->return_path, record_start(record));
	}
	return first;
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
	end(this_thread.self);
	finish_return(frame);
}

void hit_leave(struct frame *frame, const struct hot_site *hot)
{
	struct thread *thread = begin(frame, hot, HIT_RETURN);
	uintptr_t sp = frame_call_sp(frame);
	bool any;

	if (thread) {
		frame->pc = (uintptr_t)frame->hit.caller;
		calls_leave(thread, sp);
		any = record_below(thread->hot.top)->sp == sp;
		if (!run_returns(frame, thread, (const struct site *)hot)) {
			if (calls_recall(thread, sp, hot))
				run_returns(frame, thread, (const struct site *)hot);
			else if (!any)
				miss_site(thread, hot, HIT_RETURN);
		}
		end(thread);
	}
	finish_return(frame);
}

void hit_after(struct frame *frame, const struct hot_site *hot)
{
	struct thread *thread = begin(frame, hot, HIT_AFTER);

	if (thread) {
		EACH_HOOK_OF_SITE((const struct site *)hot, hook)
			if (hook_is_live(hook) && !hook->group->guards && hook->group->probe->opts.on_after)
				run_unrecorded(frame, hook, hook->group->probe->opts.on_after,
					       &hook->group->probe->after_path);
		end(thread);
	}
	if (frame->state.moved || frame->state.sp_set)
		frame_exit_jump(frame);
	else
		frame_exit_after(frame);
}
