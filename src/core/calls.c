/*
 * Records form a stack in order of falling sp, which is all that the fast routines know. A record that is in the way
 * was either left by longjmp or an exception, or belongs to another stack (a coroutine's, a signal's). Nothing tells
 * which, so it is parked in a hash table until its call returns or a newer call takes its place.
 */
#include "core/calls.h"

#include "core/site.h"

#define STACK_BYTES (32 << 20)
#define PARKED_BYTES (32 << 20)
#define BUCKETS 16384
#define SAME_SP_MAX 256
#define SIZE_CLASSES ((PROBE_CALL_DATA_MAX + RECORD_SIZE) / 16 + 1)

/* Links are offsets into `parked`, and 0 is none. A copy of the record, data first, follows. */
struct parked {
	uint32_t next;
	uint32_t size;
};

struct calls {
	uint32_t used, count;
	uint32_t free[SIZE_CLASSES];
	_Alignas(16) char stack[STACK_BYTES];
	uint32_t buckets[BUCKETS];
	_Alignas(8) char parked[PARKED_BYTES];
};

static struct call_record bottom = {.sp = UINTPTR_MAX};

static void release(struct thread *thread)
{
	if (thread->calls)
		arch_syscall(SYS_munmap, (long)thread->calls, sizeof *thread->calls, 0, 0, 0, 0);
	thread->calls = NULL;
	thread->hot.top = thread->hot.limit = (char *)(&bottom + 1);
}

void calls_open(struct thread *thread)
{
	release(thread);
	thread->closed = false;
	thread->calls = map_sparse(sizeof *thread->calls);
	if (!thread->calls)
		return;
	thread->hot.top = thread->calls->stack + RECORD_SIZE;
	thread->hot.limit = thread->calls->stack + STACK_BYTES;
	record_below(thread->hot.top)->sp = bottom.sp;
}

/* If the thread calls a probed function after all, calls_enter() maps the memory again. */
void calls_close(struct thread *thread, uintptr_t sp)
{
	struct call_record *record = record_below(thread->hot.top);

	while (record->sp < sp)
		record = record_below(record_start(record));
	if (thread->calls && record->sp == bottom.sp) {
		release(thread);
		thread->closed = true;
	}
}

static struct parked *parked_at(struct calls *calls, uint32_t offset)
{
	return (struct parked *)(calls->parked + offset);
}

static struct call_record *record_of(struct parked *parked)
{
	return record_below((char *)(parked + 1) + parked->size);
}

static uint32_t *bucket_of(struct calls *calls, uintptr_t sp)
{
	return &calls->buckets[sp / 16 % BUCKETS];
}

static void unpark(struct calls *calls, uint32_t *link)
{
	uint32_t offset = *link;
	struct parked *parked = parked_at(calls, offset);

	*link = parked->next;
	parked->next = calls->free[parked->size / 16];
	calls->free[parked->size / 16] = offset;
	calls->count--;
}

/* When the room is used up, by calls that mostly never will return, all parked records are dropped. */
static uint32_t allocate(struct calls *calls, uint32_t size)
{
	uint32_t offset = calls->free[size / 16];

	if (offset) {
		calls->free[size / 16] = parked_at(calls, offset)->next;
		return offset;
	}
	if (calls->used + 2 * sizeof(struct parked) + size > PARKED_BYTES) {
		zero_words(calls->buckets, sizeof calls->buckets);
		zero_words(calls, offsetof(struct calls, stack));
	}
	offset = calls->used + sizeof(struct parked);
	calls->used += sizeof(struct parked) + size;
	return offset;
}

/* A call's newest record is parked first, so a bucket lists its records oldest first, as the stack had them. */
static void park(struct calls *calls, struct call_record *record)
{
	uint32_t *bucket = bucket_of(calls, record->sp), size = (uint16_t)record->key, offset, same = 0;
	struct parked *parked;

	for (uint32_t *link = bucket; *link;) {
		const struct call_record *other = record_of(parked_at(calls, *link));

		if (other->sp == record->sp && (other->key == record->key || ++same >= SAME_SP_MAX))
			unpark(calls, link);
		else
			link = &parked_at(calls, *link)->next;
	}
	offset = allocate(calls, size);
	parked = parked_at(calls, offset);
	parked->size = size;
	parked->next = *bucket;
	copy_words(parked + 1, record_start(record), size);
	*bucket = offset;
	calls->count++;
}

void calls_leave(struct thread *thread, uintptr_t sp)
{
	for (struct call_record *top; (top = record_below(thread->hot.top))->sp < sp;) {
		park(thread->calls, top);
		thread->hot.top = record_start(top);
	}
}

void calls_enter(struct thread *thread, uintptr_t sp, bool is_tail_call)
{
	if (thread->closed)
		calls_open(thread);
	/* Records at our own sp are dead, unless coroutines share a stack by copying it. */
	calls_leave(thread, sp + !is_tail_call);
}

void *calls_push(struct thread *thread, uintptr_t sp, uint64_t key)
{
	char *data = thread->hot.top, *end = data + (uint16_t)key;

	if (end > thread->hot.limit)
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
	struct calls *calls = thread->calls;
	bool any = false;

	if (!calls || !calls->count)
		return false;
	for (uint32_t *link = bucket_of(calls, sp); *link;) {
		struct parked *parked = parked_at(calls, *link);
		void *data;

		any |= record_of(parked)->sp == sp;
		if (record_of(parked)->sp != sp || !hook_of((const struct site *)site, record_of(parked))) {
			link = &parked->next;
			continue;
		}
		data = calls_push(thread, sp, record_of(parked)->key);
		if (data)
			copy_words(data, parked + 1, parked->size);
		unpark(calls, link);
	}
	return any;
}
