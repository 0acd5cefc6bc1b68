/*
 * The return address is never touched. A call starts at its function's entry, and ends at an exit with the same depth
 * on its goroutine's stack. So a function that jumps to another ends with that one. A call that lies deeper than a
 * later hit was left, by a panic or by the scheduler.
 */
#include "agent/go/go_hit.h"

#include "agent/go/go_calls.h"
#include "agent/go/go_threads.h"
#include "base/syscalls.h"
#include "core/hit/dispatch.h"
#include "core/hit/run_hooks.h"
#include "core/hit/thread.h"

#define STACK_BASE (UINT64_C(1) << 31) /* stands for the top of a goroutine's stack, which is never as large */
#define TO_STACK_ARGS (ARCH_CALL_PUSHES + ARCH_STACK_ARGS)

static ALWAYS_INLINE void run(struct frame *frame, const struct hook *hook, probe_handler *handler, void *call_data)
{
	frame->state.hook = &hook->hot;
	frame->hit.call_data = call_data;
	if (__builtin_expect(hook_path(hook) % PATH_RETURNS == PATH_FULL, 0))
		arch_go_call_full(frame, hook->hot.data, handler);
	else
		handler(&frame->hit, hook->hot.data);
}

static ALWAYS_INLINE uintptr_t depth_of(const struct probe_hit *hit, const struct goroutine *goroutine)
{
	return (uintptr_t)hit->stack_args - goroutine->origin;
}

/* The hook that made a record, or NULL. A session ends only after it has waited for the marks of all sites. */
static ALWAYS_INLINE const struct hook *live_hook_of(const struct go_call *call)
{
	const struct hook *hook = (const struct hook *)LOAD(call->site->hot.sole);

	if (__builtin_expect(hook->hot.key == call->record.key, 1))
		return hook;
	hook = hook_of(call->site, &call->record);
	return hook && hook_is_live(hook) ? hook : NULL;
}

/* A question may have kept a pointer into the stack, to read through at the end. */
static ALWAYS_INLINE void show_entry_stack(struct goroutine *goroutine, const struct go_call *call)
{
	goroutine->entry_low = call->stack_low;
	goroutine->entry_size = call->stack_size;
}

/* Returns the call's hook, or NULL. */
static ALWAYS_INLINE const struct hook *close_call(struct goroutine *goroutine, struct go_call *call)
{
	go_call_pop(goroutine, call);
	return live_hook_of(call);
}

static OUT_OF_LINE void leave_calls(struct goroutine *goroutine, uintptr_t below)
{
	struct frame frame;

	zero_words(&frame, sizeof frame);
	frame.state.phase = HIT_LEFT;
	for (struct go_call *call; (call = go_call_top(goroutine)) && call->record.sp < below;) {
		const struct hook *hook = close_call(goroutine, call);

		if (!hook || !hook->group->probe->on_left)
			continue;
		frame.state.site = &call->site->hot;
		frame.state.hook = &hook->hot;
		frame.hit.stack_args = (uint64_t *)(call->record.sp + goroutine->origin);
		frame.hit.caller = call->caller;
		frame.hit.call_data = call->data;
		show_entry_stack(goroutine, call);
		hook->group->probe->on_left(&frame.hit, hook->hot.data);
		goroutine->entry_size = 0;
	}
}

/* Returns the newest call that is left open, or NULL. */
static ALWAYS_INLINE struct go_call *leave_deeper(struct goroutine *goroutine, uintptr_t sp)
{
	struct go_call *call = go_call_top(goroutine);

	if (__builtin_expect(!call || call->record.sp >= sp, 1))
		return call;
	leave_calls(goroutine, sp);
	return go_call_top(goroutine);
}

void go_leave_calls_here(const struct probe_hit *hit)
{
	struct goroutine *goroutine = running_thread()->goroutine;

	leave_deeper(goroutine, depth_of(hit, goroutine) + 1);
}

void go_leave_all_calls(void)
{
	leave_deeper(running_thread()->goroutine, UINTPTR_MAX);
}

/* Handlers see it as a C function's return: the caller's pc and stack pointer, and the site of the entry. */
static ALWAYS_INLINE void end_calls(struct frame *frame, struct goroutine *goroutine, uintptr_t frame_size)
{
	uintptr_t stack_args = frame_go_sp(frame) + frame_size + TO_STACK_ARGS, sp = stack_args - goroutine->origin;

	for (struct go_call *call = leave_deeper(goroutine, sp); call && call->record.sp == sp;
	     call = go_call_top(goroutine)) {
		const struct hook *hook = close_call(goroutine, call);

		if (!hook || !hook->hot.on_return)
			continue;
		frame->state.site = &call->site->hot;
		frame->state.phase = HIT_RETURN;
		frame->sp = stack_args - ARCH_STACK_ARGS;
		frame->pc = (uintptr_t)call->caller;
		frame->hit.stack_args = (uint64_t *)stack_args;
		frame->hit.retval = frame_go_result(frame);
		frame->hit.caller = call->caller;
		show_entry_stack(goroutine, call);
		run(frame, hook, hook->hot.on_return, call->data);
		goroutine->entry_size = 0;
	}
}

void go_on_exit(struct probe_hit *hit, void *frame_size)
{
	end_calls((struct frame *)hit, running_thread()->goroutine, (uintptr_t)frame_size);
}

/* Calls at one depth are those of several hooks, and of functions that have jumped to each other. */
static OUT_OF_LINE bool is_open_at(struct go_calls *calls, uintptr_t sp, uint64_t key)
{
	for (uint32_t at = calls->top; at && go_call_at(calls, at)->record.sp == sp; at = go_call_at(calls, at)->below)
		if (go_call_at(calls, at)->record.key == key)
			return true;
	return false;
}

/* Returns NULL for a later pass of a loop at the function's start, and for a call that is missed. */
static ALWAYS_INLINE struct go_call *open_call(struct frame *frame, struct goroutine *goroutine,
					       const struct hook *hook)
{
	uintptr_t sp = depth_of(&frame->hit, goroutine);
	struct go_call *call = leave_deeper(goroutine, sp);

	if (__builtin_expect(call && call->record.sp == sp, 0) && is_open_at(goroutine->calls, sp, hook->hot.key)) {
		if (hook->skips_loop)
			return NULL;
		leave_calls(goroutine, sp + 1);
	}
	call = go_call_push(goroutine, sp, hook->hot.key);
	if (!call) {
		probe_miss(hook->group->probe);
		return NULL;
	}
	call->site = hook->site;
	call->caller = frame->hit.caller;
	return call;
}

static ALWAYS_INLINE void run_entry(struct frame *frame, struct thread *block, struct goroutine *goroutine,
				    const struct hook *hook)
{
	struct go_call *call = NULL;

	if ((hook->hot.on_return || hook->skips_loop) && !(call = open_call(frame, goroutine, hook)))
		return;
	if (hook_path(hook) == PATH_COUNTING)
		hit_count(frame, block, hook);
	else
		run(frame, hook, hook->hot.on_entry, call ? call->data : NULL);
}

static ALWAYS_INLINE void open_frame(struct frame *frame, const struct hot_site *site)
{
	uintptr_t sp = frame_go_sp(frame);
	void *caller = site->entry ? (void *)frame_go_caller(frame, sp) : NULL;

	frame->state.site = site;
	frame->state.phase = HIT_ENTRY;
	frame->pc = site->address;
	frame->sp = sp;
	frame->hit.stack_args = (uint64_t *)(sp + TO_STACK_ARGS);
	frame->hit.retval = frame_go_result(frame);
	frame->hit.caller = caller;
}

/* A site may be a function's entry and its exit at once. */
static OUT_OF_LINE void run_hooks(struct frame *frame, struct thread *block, struct goroutine *goroutine,
				  const struct site *site)
{
	for (int is_last = false; is_last <= true; is_last++) {
		EACH_HOOK_OF_SITE(site, hook) {
			const struct probe *probe = hook->group->probe;

			if (!hook_is_live(hook) || probe->replaces || probe->runs_last != is_last ||
			    frame_go_is_after(frame) != (probe->opts.on_after != NULL))
				continue;
			open_frame(frame, &site->hot);
			if (probe->opts.on_after)
				probe->opts.on_after(&frame->hit, hook->hot.data);
			else
				run_entry(frame, block, goroutine, hook);
		}
	}
}

static struct goroutine *on_system_stack(struct go_stack *stack, const struct go_g *g, bool is_on_it)
{
	struct goroutine *system = &stack->system;

	if (stack->tid != cached_tid())
		goroutine_forget(system);
	stack->tid = cached_tid();
	system->g = (uintptr_t)g;
	system->low = is_on_it ? g->low : 0;
	system->high = is_on_it ? g->high : 0;
	return system;
}

/* The runtime changes its `g` and its stack in two steps. Returns NULL if memory is out. */
static OUT_OF_LINE struct goroutine *find_goroutine(struct go_stack *stack, const struct go_g *g, uintptr_t sp)
{
	bool is_on_it = g && sp - g->low < g->high - g->low;
	struct goroutine *goroutine;

	if (!is_on_it || !go_id_of(g))
		return on_system_stack(stack, g, is_on_it);
	goroutine = stack->last = goroutine_of((uintptr_t)g);
	if (!goroutine)
		return NULL;
	goroutine_renew(goroutine, g);
	goroutine->low = g->low;
	goroutine->high = g->high;
	goroutine->origin = g->high - STACK_BASE;
	return goroutine;
}

static ALWAYS_INLINE bool is_still(const struct goroutine *goroutine, const struct go_g *g, uintptr_t sp)
{
	return goroutine && goroutine->g == (uintptr_t)g && goroutine->id == go_id_of(g) &&
	       goroutine->high == g->high && goroutine->low == g->low && sp - g->low < g->high - g->low;
}

static OUT_OF_LINE void miss(const struct site *site)
{
	EACH_HOOK_OF_SITE(site, hook)
		if (hook_is_live(hook) && !hook->group->probe->internal)
			probe_miss(hook->group->probe);
}

static ALWAYS_INLINE void run_site(struct frame *frame, struct thread *block, struct goroutine *goroutine,
				   const struct site *site)
{
	const struct hook *sole = (const struct hook *)LOAD(site->hot.sole);
	bool is_after = frame_go_is_after(frame);

	/* A probe that runs after an instruction is an exit's. */
	if (is_after ? sole->hot.on_entry && sole->group->probe->opts.on_after : sole->hot.on_entry == go_on_exit) {
		end_calls(frame, goroutine, (uintptr_t)sole->hot.data);
	} else if (sole->hot.on_entry && !is_after) {
		open_frame(frame, &site->hot);
		run_entry(frame, block, goroutine, sole);
	} else {
		run_hooks(frame, block, goroutine, site);
	}
}

/* For a thread that is muted, or in a hit already. */
static OUT_OF_LINE struct thread *begin_blocked(struct frame *frame, const struct site *site)
{
	open_frame(frame, &site->hot);
	return hit_begin_blocked(frame, &site->hot);
}

/* What the thread's handlers are told is put back afterwards, for a hit that this one has interrupted, or for C code.
 */
static ALWAYS_INLINE void dispatch(struct frame *frame)
{
	const struct site *site = (const struct site *)frame_go_site(frame);
	const struct go_g *g = (const struct go_g *)arch_go_g();
	struct go_stack *stack = go_stack_above(frame);
	struct thread *thread = running_thread(), *block = thread;
	struct goroutine *goroutine = stack->last, *goroutine_before = thread->goroutine;
	bool is_known = is_still(goroutine, g, frame_go_sp(frame));
	uintptr_t stack_before = thread->stack;

	if (__builtin_expect(!thread->hot.mark, 1))
		thread_mark(thread, frame, &site->hot);
	else if (!(block = begin_blocked(frame, site)))
		return;
	if (__builtin_expect(!is_known, 0))
		goroutine = find_goroutine(stack, g, frame_go_sp(frame));
	if (__builtin_expect(goroutine != NULL, 1)) {
		thread->goroutine = goroutine;
		thread->stack = goroutine->id ? goroutine->id * sizeof(uintptr_t) : (uintptr_t)stack;
		if (__builtin_expect(writers_may_go_straight, 0))
			writers_note_switch(block);
		run_site(frame, block, goroutine, site);
	} else {
		miss(site);
	}
	thread->goroutine = goroutine_before;
	thread->stack = stack_before;
	thread_unmark(block);
}

static OUT_OF_LINE struct frame *move_to_own_stack(const struct frame *frame)
{
	struct thread *thread = this_thread.muted ? NULL : thread_join();
	struct go_stack *stack = thread ? go_stack_of(thread) : NULL;

	if (!stack && !this_thread.muted)
		miss((const struct site *)frame_go_site(frame));
	if (!stack)
		return NULL;
	copy_words(go_frame_of(stack), frame, sizeof *frame);
	return go_frame_of(stack);
}

/*
 * This hit has done nothing yet, so the signal's handler can take it back, and let the runtime preempt at the site.
 * The call returns only if the signal is blocked or cannot be sent, or this is no hit that can be taken back.
 */
static OUT_OF_LINE void repeat_preemption(struct frame *frame)
{
	struct go_stack *stack = go_stack_above(frame);

	if (!arch_go_can_take_back(frame))
		return;
	STORE(stack->preemption, PREEMPTION_REPEATED);
	COMPILER_BARRIER();
	system_call(SYS_tgkill, current_pid(), current_tid(), GO_PREEMPTION, 0, 0, 0);
	STORE(stack->preemption, PREEMPTION_NONE);
	COMPILER_BARRIER();
}

struct frame *go_hit(struct frame *frame)
{
	if (__builtin_expect(go_stack_above(frame) == go_host.spare, 0)) {
		go_thread_set(arch_go_g());
		return move_to_own_stack(frame);
	}
	if (__builtin_expect(go_stack_above(frame)->preemption, 0))
		repeat_preemption(frame);
	dispatch(frame);
	return NULL;
}
