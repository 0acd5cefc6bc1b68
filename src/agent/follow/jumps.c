#include "agent/follow/jumps.h"

#include "agent/collect/writer.h"
#include "agent/engine/word_table.h"
#include "agent/runtime/loader_view.h"
#include "core/hit/dispatch.h"
#include "core/hit/open_calls.h"
#include "core/hit/return_stubs.h"
#include "core/hit/small_stack.h"
#include "core/hit/thread.h"
#include "core/probes/stand_ins.h"
#include "core/unwind/backtrace.h"
#include "jump_target.h"

#define STACK_SIZE_USUAL (8 << 20)

struct leaving {
	struct probe_hit *hit;
	unsigned cut_blocks; /* a bit for each block whose hit is abandoned, the outermost first */
	uintptr_t last_sp;
};

static struct probe *probe;
static uintptr_t swapcontext_at;

static uintptr_t sp_of(const struct probe_hit *hit)
{
	return (uintptr_t)hit->stack_args - ARCH_STACK_ARGS;
}

/*
 * A stack is known by the first stack pointer that was seen on it, and found again by the one that it was left at.
 * `from` is 0 if it need not be found again.
 */
static void switch_stack(struct thread *thread, uintptr_t from, uintptr_t to)
{
	uint64_t *left = from ? word_table_put(&thread->suspended, from) : NULL;
	const uint64_t *resumed = word_table_find(thread->suspended, to);

	if (left)
		*left = thread->stack;
	thread->stack = resumed ? *resumed : to;
	for (struct thread *block = thread; block; block = block->inner)
		writers_note_switch(block);
}

/* A signal handler may jump out of the hit that it interrupted. Its own frames lie below, or on another stack. */
static unsigned abandon_hits(struct thread *thread, const struct probe_hit *hit, uintptr_t to)
{
	unsigned cut_blocks = 0, bit = 1;

	for (struct thread *block = thread; block && !thread_runs_hit(block, hit); block = block->inner, bit <<= 1) {
		int64_t depth = -thread_hit_above(block, to);

		if (depth > 0 && depth < STACK_SIZE_USUAL && to - sp_of(hit) > (uint64_t)depth) {
			thread_abandon_one(block);
			this_thread.own_call_sp = 0;
			cut_blocks |= bit;
		}
	}
	return cut_blocks;
}

static bool has_calls_below(const struct thread *thread, uintptr_t sp)
{
	for (const struct thread *block = thread; block; block = block->inner)
		if (calls_any_below(block, sp))
			return true;
	return false;
}

static void leave_call(uintptr_t stub, uintptr_t sp, void *hit)
{
	hit_left(stub, sp, hit);
}

static void leave_frame(uintptr_t return_address, uintptr_t sp, void *context)
{
	struct leaving *leaving = context;
	unsigned cut_blocks = leaving->cut_blocks;

	/* A stub and its caller are visited with one stack pointer. */
	if (sp != leaving->last_sp)
		for (struct thread *block = running_thread(); block; block = block->inner, cut_blocks >>= 1)
			hit_left_midway(block, return_address, sp, leaving->hit, cut_blocks & 1);
	leaving->last_sp = sp;
	leave_call(return_address, sp, leaving->hit);
}

/* The jumping function may be probed too. Its stub is not on the stack yet, so no walk finds it. */
static void leave_own_call(const struct thread *thread, struct probe_hit *hit)
{
	struct frame *frame = (struct frame *)hit;
	bool may_be_open = has_calls_below(thread, frame_call_sp(frame) + 1);
	uintptr_t stub = may_be_open ? return_stub(frame_return_address(frame), frame->state.site) : 0;

	if (stub)
		hit_left(stub, sp_of(hit), hit);
}

static bool goes_up_main_stack(const struct thread *thread, uintptr_t from, uintptr_t to)
{
	return !thread->has_coroutines && from <= to && to < main_stack_end && main_stack_end - from < STACK_SIZE_USUAL;
}

/* Coroutines switch by these functions too. A jump leaves calls only if it goes to a frame of its own callers. */
static void jump(struct probe_hit *hit, uintptr_t to)
{
	struct thread *thread = running_thread();
	const uint64_t *resumed = word_table_find(thread->suspended, to);
	bool may_leave = !resumed || *resumed == thread->stack;
	uintptr_t own_sp = frame_call_sp((struct frame *)hit);
	bool is_probed = record_below(thread->hot.top)->sp == own_sp;
	struct leaving leaving = {hit, abandon_hits(thread, hit, to)};

	/* The calls that it leaves are then reported as untimed. */
	if (small_stack_lacks(thread, (uintptr_t)hit, WALKING_HIT_STACK))
		return;
	leave_own_call(thread, hit);
	if (goes_up_main_stack(thread, sp_of(hit), to)) {
		if (leaving.cut_blocks || has_calls_below(thread, to - ARCH_CALL_SP_CFA + 1))
			walk_to_frame(to, leave_frame, &leaving);
	} else if (may_leave && (leaving.cut_blocks || has_calls_below(thread, UINTPTR_MAX)) &&
		   walk_to_frame(to, NULL, NULL)) {
		walk_to_frame(to, leave_frame, &leaving);
	} else {
		/* With no call open, nothing has shown that this is a switch, and a later jump may come to this frame.
		 */
		switch_stack(thread, !may_leave || has_calls_below(thread, UINTPTR_MAX) ? sp_of(hit) : 0, to);
		return;
	}
	/* Only if the jumping function is probed are its callees likely to be. Other calls there are the program's. */
	if (is_probed)
		calls_expect_jump(thread, own_sp);
	/* The walk may have stopped short, and not every handler can end a call whose hit was cut. */
	for (struct thread *block = thread; block; block = block->inner)
		writers_note_displaced(block, to - ARCH_CALL_SP_CFA);
}

static void on_longjmp(struct probe_hit *hit, void *unused)
{
	const uint64_t *buffer = (const uint64_t *)hit->arg[0];

	(void)unused;
	jump(hit, runtime.libc == LIBC_MUSL ? buffer[ARCH_MUSL_JUMP_SP] : arch_jump_buffer_sp(buffer));
}

/* musl ends a thread where it stands, also when it is cancelled. glibc unwinds it, which the stubs see. */
static void on_thread_exit(struct probe_hit *hit, void *unused)
{
	struct thread *thread = running_thread();

	(void)unused;
	if (!has_calls_below(thread, UINTPTR_MAX) || small_stack_lacks(thread, (uintptr_t)hit, WALKING_HIT_STACK))
		return;
	leave_own_call(thread, hit);
	walk_to_frame(UINTPTR_MAX, leave_call, hit);
}

/* A call from swapcontext() is part of a switch that has been seen. */
static void on_setcontext(struct probe_hit *hit, void *unused)
{
	uintptr_t caller = (uintptr_t)hit->caller, swap = LOAD(swapcontext_at);

	(void)unused;
	if (caller > swap && caller <= swap + ARCH_SWAP_CALLS_SET_WITHIN)
		return;
	running_thread()->has_coroutines = true;
	jump(hit, arch_context_sp((const ucontext_t *)hit->arg[0]));
}

static void on_swapcontext(struct probe_hit *hit, void *unused)
{
	(void)unused;
	if (ARCH_SWAP_CALLS_SET_WITHIN && !LOAD(swapcontext_at))
		STORE(swapcontext_at, ((struct frame *)hit)->state.site->address);
	running_thread()->has_coroutines = true;
	switch_stack(running_thread(), sp_of(hit), arch_context_sp((const ucontext_t *)hit->arg[1]));
}

/* In glibc, _longjmp() and siglongjmp() are other names of longjmp(), and in musl the second calls it. */
int jumps_start(void)
{
	static const struct stand_in functions[] = {
		{"?libc.so.6:longjmp", .on_entry = on_longjmp},
		{"?libc.so.6:__longjmp_chk", .on_entry = on_longjmp},
		{"?libc.so.6:setcontext", .on_entry = on_setcontext},
		{"?libc.so.6:swapcontext", .on_entry = on_swapcontext},
		{"?libc.so.6:__libc_longjmp", .on_entry = on_longjmp},	 /* for an old libpthread */
		{"?libc.so.6:pthread_exit", .on_entry = on_thread_exit}, /* for musl */
	};
	size_t unwanted = runtime.is_usual + (runtime.libc != LIBC_MUSL);

	thread_abandon_hook = writers_mend;
	calls_displaced_hook = writers_note_displaced;
	if (runtime.libc == LIBC_GO || runtime.libc == LIBC_NONE)
		return 0;
	return stand_ins_attach(functions, COUNT_OF(functions) - unwanted, &probe);
}

void jumps_stop(void)
{
	stand_ins_detach(&probe);
}
