/*
 * Records form a stack in order of falling sp, which is all that the fast routines know. A record that is in the way
 * was either left by longjmp or an exception, or belongs to another stack (a coroutine's, a signal's). Nothing tells
 * which, so it is parked in a hash table until its call returns or a newer call takes its place.
 */
#include "core/hit/open_calls.h"

#include <sys/syscall.h>

#include "base/sparse_memory.h"
#include "core/hit/hit_memory.h"
#include "core/hit/hook.h"
#include "core/hit/return_stubs.h"

#define AREA_MAX (32 << 20) /* for the stack of records, and for the parked ones */
#define CALL_ROOM 1024	    /* kept free on the stack for one call's records */

/* The library takes all at a thread's first hit, so that later ones make no system call. The agent must stay small. */
#ifdef AGENT
#define AREA_FIRST 4096
#define BUCKETS 256
#define HEARS_OF_JUMPS true
#else
#define AREA_FIRST AREA_MAX
#define BUCKETS 16384
#define HEARS_OF_JUMPS false
#endif

#define SAME_SP_MAX 256
#define CHILD_FRAMES_MAX (64 << 10) /* bytes of stack, from a vfork() to its exec() */
#define JUMP_FRAMES_MAX 1024	    /* and within a longjmp() */
#define SIZE_CLASSES ((PROBE_CALL_DATA_MAX + RECORD_SIZE) / 16 + 1)

/* Links are offsets into `parked`, and 0 is none. A copy of the record, data first, follows. */
struct parked {
	uint32_t next;
	uint16_t size;
	bool is_left; /* by an exec() or a jump, or by a thread that has ended */
};

struct parking {
	uint32_t size, used, count;
	uint32_t left; /* how many of `count` are */
	uint32_t free[SIZE_CLASSES];
	uint32_t buckets[BUCKETS];
	_Alignas(8) char parked[];
};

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

static size_t larger(size_t size)
{
	return size ? MIN(4 * size, AREA_MAX) : AREA_FIRST;
}

/* Moves the records, so nothing may point into them. */
static void grow_stack(struct thread *thread)
{
	size_t size = stack_size(thread), used = size ? (size_t)(thread->hot.top - thread->call_stack) : RECORD_SIZE;
	char *old = thread->call_stack, *stack = size < AREA_MAX ? hit_memory_take(larger(size)) : NULL;

	if (!stack)
		return;
	copy_words(stack, old ? old : (char *)&bottom, used);
	thread->call_stack = stack;
	thread->hot.top = stack + used;
	thread->call_stack_end = stack + larger(size);
	set_limit(thread);
	hit_memory_release(old, size);
}

static void make_room(struct thread *thread)
{
	if (thread->call_stack_end - thread->hot.top < CALL_ROOM)
		grow_stack(thread);
}

static bool grow_parking(struct thread *thread)
{
	struct parking *old = thread->parking, *parking;
	size_t size = old ? old->size : 0;

	parking = size < AREA_MAX ? hit_memory_take(sizeof *parking + larger(size)) : NULL;
	if (!parking)
		return false;
	if (old)
		copy_words(parking, old, sizeof *old + old->used);
	parking->size = larger(size);
	thread->parking = parking;
	hit_memory_release(old, sizeof *old + size);
	return true;
}

static void release(struct thread *thread)
{
	hit_memory_release(thread->call_stack, stack_size(thread));
	hit_memory_release(thread->parking, thread->parking ? sizeof *thread->parking + thread->parking->size : 0);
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
	if (thread->parking) {
		zero_words(thread->parking, sizeof *thread->parking);
		thread->parking->size = AREA_MAX;
	}
	STORE(thread->hot.top, thread->call_stack + RECORD_SIZE);
	set_limit(thread);
}

void calls_open(struct thread *thread)
{
	forget_calls(thread);
	/* NOLINTNEXTLINE(misc-redundant-expression): they differ in the agent */
	if (AREA_FIRST == AREA_MAX) {
		grow_stack(thread);
		grow_parking(thread);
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

static struct parked *parked_at(struct parking *parking, uint32_t offset)
{
	return (struct parked *)(parking->parked + offset);
}

static struct call_record *record_of(struct parked *parked)
{
	return record_below((char *)(parked + 1) + parked->size);
}

static uint32_t *bucket_of(struct parking *parking, uintptr_t sp)
{
	return &parking->buckets[sp / 16 % BUCKETS];
}

static void unpark(struct parking *parking, uint32_t *link)
{
	uint32_t offset = *link;
	struct parked *parked = parked_at(parking, offset);

	record_of(parked)->key = 0; /* for calls_search() */
	*link = parked->next;
	parked->next = parking->free[parked->size / 16];
	parking->free[parked->size / 16] = offset;
	parking->count--;
	parking->left -= parked->is_left;
}

/* When the room is used up, by calls that mostly never will return, all parked records are dropped. */
static uint32_t allocate(struct thread *thread, uint32_t size)
{
	struct parking *parking = thread->parking;
	uint32_t offset = parking->free[size / 16];

	if (offset) {
		parking->free[size / 16] = parked_at(parking, offset)->next;
		return offset;
	}
	if (parking->used + 2 * sizeof(struct parked) + size > parking->size && !grow_parking(thread)) {
		uint32_t whole = parking->size;

		zero_words(parking, sizeof *parking);
		parking->size = whole;
	}
	parking = thread->parking;
	offset = parking->used + sizeof(struct parked);
	parking->used += sizeof(struct parked) + size;
	return offset;
}

/* Makes way for a record. Returns whether one that it could not be told from may have been a suspended call's. */
static bool unpark_twin(struct parking *parking, uintptr_t sp, uint64_t key)
{
	bool was_suspended = false;
	uint32_t same = 0;

	for (uint32_t *link = bucket_of(parking, sp); *link;) {
		struct parked *parked = parked_at(parking, *link);
		const struct call_record *other = record_of(parked);

		if (other->sp == sp && (other->key == key || ++same >= SAME_SP_MAX)) {
			was_suspended |= other->key == key && !parked->is_left;
			unpark(parking, link);
		} else {
			link = &parked->next;
		}
	}
	return was_suspended;
}

/* A call's newest record is parked first, so a bucket lists its records oldest first, as the stack had them. */
static void park(struct thread *thread, struct call_record *record)
{
	uint32_t size = (uint16_t)record->key, offset, *bucket;
	bool is_left = record->sp >= thread->left_low && record->sp <= thread->left_high;
	struct parked *parked;

	if (!thread->parking && !grow_parking(thread))
		return;
	unpark_twin(thread->parking, record->sp, record->key);
	offset = allocate(thread, size);
	bucket = bucket_of(thread->parking, record->sp);
	parked = parked_at(thread->parking, offset);
	*parked = (struct parked){*bucket, size, is_left};
	copy_words(parked + 1, record_start(record), size);
	*bucket = offset;
	thread->parking->count++;
	thread->parking->left += is_left;
	set_limit(thread);
}

void calls_leave(struct thread *thread, uintptr_t sp)
{
	for (struct call_record *top; (top = record_below(thread->hot.top))->sp < sp;) {
		park(thread, top);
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
	for (size_t i = 0; i < BUCKETS; i++)
		for (uint32_t at = parking->buckets[i]; at; at = parked_at(parking, at)->next)
			parked_at(parking, at)->is_left = true;
	parking->left = parking->count;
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
	was_suspended = unpark_twin(thread->parking, sp, key);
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
	for (uint32_t *link = bucket_of(parking, sp); *link;) {
		struct parked *parked = parked_at(parking, *link);
		const struct call_record *record = record_of(parked);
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

static void search_parking(struct parking *parking, record_visitor *visit, void *context)
{
	uint32_t used = LOAD(parking->used), size;

	for (uint32_t at = sizeof(struct parked); at < used; at += sizeof(struct parked) + size) {
		const struct call_record *record;

		size = LOAD(parked_at(parking, at)->size);
		if (size < RECORD_SIZE || size % RECORD_SIZE || size > used - at)
			break;
		record = record_below((char *)(parked_at(parking, at) + 1) + size);
		visit(LOAD(record->sp), LOAD(record->key), true, context);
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
	if (stack && (uintptr_t)top - (uintptr_t)stack <= AREA_MAX) {
		search_stack(stack, top, visit, context);
		if (LOAD(thread->parking))
			search_parking(thread->parking, visit, context);
	}
	STORE(searched, NULL);
}

bool calls_any_below(const struct thread *thread, uintptr_t sp)
{
	return record_below(thread->hot.top)->sp < sp || (thread->parking && thread->parking->count);
}

void calls_each(const struct thread *thread, void (*visit)(uintptr_t sp, bool is_parked, void *context), void *context)
{
	struct parking *parking = LOAD(thread->parking);
	uintptr_t stubless = 0;

	for (struct call_record *record = record_below(LOAD(thread->hot.top)); record->sp != bottom.sp;
	     record = record_below(record_start(record))) {
		/* Its return address comes first. */
		if (record->key == WATCHED_KEY && !return_slot_at(*(uintptr_t *)record_start(record)))
			stubless = record->sp;
		if (record->sp != stubless)
			visit(record->sp, false, context);
	}
	for (uint32_t at = sizeof(struct parked); parking && at < parking->used && parked_at(parking, at)->size;
	     at += sizeof(struct parked) + parked_at(parking, at)->size)
		visit(record_of(parked_at(parking, at))->sp, true, context);
}
