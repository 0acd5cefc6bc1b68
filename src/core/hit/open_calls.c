/*
 * Records form a stack in order of falling sp, which is all that the fast routines know. A record that is in the way
 * was either left by longjmp or an exception, or belongs to another stack (a coroutine's, a signal's). Nothing tells
 * which, so it is parked until its call returns or a newer call takes its place.
 */
#include "core/hit/open_calls.h"

#include <sys/syscall.h>

#include "base/sparse_memory.h"
#include "core/hit/hit_memory.h"
#include "core/hit/hook.h"
#include "core/hit/parked_calls.h"
#include "core/hit/return_stubs.h"

#ifdef AGENT
#define HEARS_OF_JUMPS true
#else
#define HEARS_OF_JUMPS false
#endif

#define CALL_ROOM 1024		    /* kept free on the stack for one call's records */
#define CHILD_FRAMES_MAX (64 << 10) /* bytes of stack, from a vfork() to its exec() */
#define JUMP_FRAMES_MAX 1024	    /* and within a longjmp() */

void (*calls_displaced_hook)(struct thread *thread, uintptr_t sp);

static struct call_record bottom = {.sp = UINTPTR_MAX};
static const struct thread *searched; /* by calls_search() */

static size_t stack_size(const struct thread *thread)
{
	return thread->call_stack ? (size_t)(thread->call_stack_end - thread->call_stack) : 0;
}

/*
 * The fast routines would not see that a call begins where a parked one is suspended, so they are shown no room
 * meanwhile. That needs word of the calls that are left, or one exception would slow its thread for good. The library
 * has none, so it marks every function that returns after its record was parked.
 */
static void set_limit(struct thread *thread)
{
	const struct parking *parking = thread->parking;
	bool has_suspended = HEARS_OF_JUMPS && parking && parking->count > parking->left;

	STORE(thread->has_parked, parking && parking->count);
	thread->hot.limit = has_suspended ? thread->call_stack : thread->call_stack_end;
}

/* Moves the records, so nothing may point into them. */
static void grow_stack(struct thread *thread)
{
	size_t size = stack_size(thread), used = size ? (size_t)(thread->hot.top - thread->call_stack) : RECORD_SIZE;
	char *old = thread->call_stack, *stack = size < RECORD_AREA_MAX ? hit_memory_take(larger_area(size)) : NULL;

	if (!stack)
		return;
	copy_words(stack, old ? old : (char *)&bottom, used);
	thread->call_stack = stack;
	thread->hot.top = stack + used;
	thread->call_stack_end = stack + larger_area(size);
	set_limit(thread);
	hit_memory_release(old, size);
}

static void make_room(struct thread *thread)
{
	if (thread->call_stack_end - thread->hot.top < CALL_ROOM)
		grow_stack(thread);
}

static void release(struct thread *thread)
{
	hit_memory_release(thread->call_stack, stack_size(thread));
	parking_release(thread->parking);
	thread->call_stack = NULL;
	thread->parking = NULL;
	thread->left_high = 0;
	STORE(thread->has_parked, false);
	thread->hot.top = thread->hot.limit = thread->call_stack_end = (char *)(&bottom + 1);
}

/* Pairs with the fence in calls_search(): that sees no records, or we see it and keep the memory. */
static void forget_calls(struct thread *thread)
{
	STORE(thread->hot.top, (char *)(&bottom + 1));
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (LOAD(searched) != thread || !thread->call_stack) {
		release(thread);
		return;
	}
	if (thread->parking)
		parking_clear(thread->parking);
	STORE(thread->hot.top, thread->call_stack + RECORD_SIZE);
	set_limit(thread);
}

void calls_open(struct thread *thread)
{
	forget_calls(thread);
	/* NOLINTNEXTLINE(misc-redundant-expression): they differ in the agent */
	if (RECORD_AREA_FIRST == RECORD_AREA_MAX) {
		grow_stack(thread);
		parking_grow(thread);
	}
}

/* If the thread calls a probed function after all, calls_enter() takes memory again. */
void calls_close(struct thread *thread, uintptr_t sp)
{
	struct call_record *record = record_below(thread->hot.top);

	while (record->sp < sp)
		record = record_below(record_start(record));
	if (record->sp == bottom.sp)
		forget_calls(thread);
}

void calls_leave(struct thread *thread, uintptr_t sp)
{
	for (struct call_record *top; (top = record_below(thread->hot.top))->sp < sp;) {
		parking_add(thread, top, top->sp >= thread->left_low && top->sp <= thread->left_high);
		set_limit(thread);
		thread->hot.top = record_start(top);
		thread->left_low = MAX(thread->left_low, record_below(thread->hot.top)->sp);
	}
}

/* The records below `sp` stay where they are, and those of calls that do return are found as usual. */
static void take_for_left(struct thread *thread, uintptr_t sp)
{
	struct call_record *record = record_below(thread->hot.top);

	thread->left_low = record->sp;
	for (thread->left_high = 0; record->sp < sp; record = record_below(record_start(record)))
		thread->left_high = record->sp;
}

void calls_expect_exec(struct thread *thread, uintptr_t sp)
{
	take_for_left(thread, sp + CHILD_FRAMES_MAX);
}

void calls_expect_jump(struct thread *thread, uintptr_t sp)
{
	thread->left_low = sp - JUMP_FRAMES_MAX;
	thread->left_high = sp;
}

/* In the agent a new thread gets the block of the last one on its stack, with the calls that this ended in. */
static OUT_OF_LINE void inherit_calls(struct thread *thread)
{
	struct parking *parking = thread->parking;

	thread->calls_tid = *thread->tid_place;
	take_for_left(thread, bottom.sp);
	if (!parking || parking->left == parking->count)
		return;
	parking_take_all_for_left(parking);
	set_limit(thread);
}

void calls_enter(struct thread *thread, uintptr_t sp, bool is_tail_call)
{
	if (thread->tid_place && thread->calls_tid != *thread->tid_place)
		inherit_calls(thread);
	calls_leave(thread, sp);
	/* Records at our own sp are dead, unless coroutines share a stack by copying it. */
	if (!is_tail_call && record_below(thread->hot.top)->sp == sp) {
		calls_leave(thread, sp + 1);
		if (calls_displaced_hook)
			calls_displaced_hook(thread, sp);
	}
	make_room(thread);
}

bool calls_drop_twin(struct thread *thread, uintptr_t sp, uint64_t key)
{
	bool was_suspended;

	if (!thread->parking || !thread->parking->count)
		return false;
	was_suspended = parking_drop_twin(thread->parking, sp, key);
	set_limit(thread);
	return was_suspended;
}

void *calls_push(struct thread *thread, uintptr_t sp, uint64_t key)
{
	char *data = thread->hot.top, *end = data + (uint16_t)key;

	if (end > thread->call_stack_end)
		return NULL;
	zero_words(data, (uint16_t)key - RECORD_SIZE);
	record_below(end)->sp = sp;
	record_below(end)->key = key;
	COMPILER_BARRIER();
	thread->hot.top = end;
	return data;
}

bool calls_recall(struct thread *thread, uintptr_t sp, const struct hot_site *site)
{
	struct parking *parking = thread->parking;
	bool any = false;

	if (!parking || !parking->count)
		return false;
	make_room(thread);
	for (uint32_t *link = parking_bucket(parking, sp); *link;) {
		struct parked *parked = parked_at(parking, *link);
		const struct call_record *record = parked_record(parked);
		const struct hook *hook = site && record->sp == sp ? hook_of((const struct site *)site, record) : NULL;
		void *data;

		any |= record->sp == sp;
		if (site ? !hook : record->sp != sp || record->key != WATCHED_KEY) {
			link = &parked->next;
			continue;
		}
		if (hook && !HEARS_OF_JUMPS)
			hook_note_doubt(hook, DOUBT_TWINS);
		data = calls_push(thread, sp, record->key);
		if (data)
			copy_words(data, parked + 1, parked->size);
		unpark(parking, link);
	}
	set_limit(thread);
	return any;
}

struct call_record *calls_newest_at(const struct thread *thread, uintptr_t sp)
{
	struct parking *parking = thread->parking;
	struct call_record *newest = NULL;

	if (record_below(thread->hot.top)->sp == sp)
		return record_below(thread->hot.top);
	for (uint32_t at = parking ? *parking_bucket(parking, sp) : 0; at; at = parked_at(parking, at)->next)
		if (!parked_at(parking, at)->is_left && parked_record(parked_at(parking, at))->sp == sp)
			newest = parked_record(parked_at(parking, at));
	return newest;
}

struct call_record *calls_popped_at(const struct thread *thread, uintptr_t sp)
{
	ptrdiff_t room = MIN(thread->call_stack_end - thread->hot.top, PROBE_CALL_DATA_MAX + RECORD_SIZE);

	for (ptrdiff_t size = RECORD_SIZE; size <= room; size += RECORD_SIZE) {
		struct call_record *record = record_below(thread->hot.top + size);

		if (record->sp == sp && (uint16_t)record->key == size)
			return record;
	}
	return NULL;
}

/* A record may be on its way to or from the stack. */
bool calls_any(const struct thread *thread)
{
	const char *stack = LOAD(thread->call_stack);

	return LOAD(thread->has_parked) || (stack && LOAD(thread->hot.top) != stack + RECORD_SIZE) ||
	       LOAD(thread->has_parked);
}

/* The thread may be reusing the top, so no size there can be trusted. Any place that could hold a record is tried. */
static void search_stack(char *stack, char *top, record_visitor *visit, void *context)
{
	uintptr_t stubless = 0;

	for (; top > stack + RECORD_SIZE; top -= RECORD_SIZE) {
		uintptr_t sp = LOAD(record_below(top)->sp);
		uint64_t key = LOAD(record_below(top)->key);

		if (key == WATCHED_KEY && top - stack > WATCHED_KEY &&
		    !return_slot_at(LOAD(*(uintptr_t *)(top - WATCHED_KEY))))
			stubless = sp;
		if (sp != stubless)
			visit(sp, key, false, context);
	}
}

/* A record is parked before it leaves the stack, and comes back only as its call ends. So the stack is first. */
void calls_search(const struct thread *thread, record_visitor *visit, void *context)
{
	char *top, *stack;

	STORE(searched, thread);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	top = LOAD(thread->hot.top);
	stack = LOAD(thread->call_stack);
	if (stack && (uintptr_t)top - (uintptr_t)stack <= RECORD_AREA_MAX) {
		search_stack(stack, top, visit, context);
		if (LOAD(thread->parking))
			parking_walk(thread->parking, visit, context);
	}
	STORE(searched, NULL);
}

bool calls_any_below(const struct thread *thread, uintptr_t sp)
{
	return record_below(thread->hot.top)->sp < sp || (thread->parking && thread->parking->count);
}

/* The sizes can be trusted here, so this steps from record to record. */
void calls_each(const struct thread *thread, record_visitor *visit, void *context)
{
	struct parking *parking = LOAD(thread->parking);
	uintptr_t stubless = 0;

	for (struct call_record *record = record_below(LOAD(thread->hot.top)); record->sp != bottom.sp;
	     record = record_below(record_start(record))) {
		/* Its return address comes first. */
		if (record->key == WATCHED_KEY && !return_slot_at(*(uintptr_t *)record_start(record)))
			stubless = record->sp;
		if (record->sp != stubless)
			visit(record->sp, record->key, false, context);
	}
	if (parking)
		parking_walk(parking, visit, context);
}
