/* A goroutine's open calls. Control flow never depends on them. */
#pragma once

#include "agent/collect/held.h"
#include "base/sparse_memory.h"
#include "core/hit/goroutine.h"
#include "core/hit/hook.h"

#define GO_CALL_BUCKETS 16

/* One hook's. Links are offsets in the struct go_calls, which moves as it grows, and 0 is none. */
struct go_call {
	struct call_record record; /* its `sp` is probe_hit.stack_args less the goroutine's origin */
	const struct site *site;
	void *caller;
	uintptr_t stack_low; /* the goroutine's stack at the entry */
	uint32_t stack_size;
	uint32_t below;
	uint32_t outermost; /* of the calls of this hook */
	uint32_t next;	    /* in its bucket, if it is the outermost */
	uint64_t shared_word;
	_Alignas(16) char data[];
};

struct go_calls {
	struct held held;
	uint32_t top, end, size;
	uint32_t buckets[GO_CALL_BUCKETS];
	_Alignas(16) char room[];
};

static inline struct go_call *go_call_at(struct go_calls *calls, uint32_t offset)
{
	return (struct go_call *)((char *)calls + offset);
}

/* The newest, or NULL. */
static inline struct go_call *go_call_top(const struct goroutine *goroutine)
{
	struct go_calls *calls = goroutine->calls;

	return calls && calls->top ? go_call_at(calls, calls->top) : NULL;
}

static inline uint32_t *go_call_bucket(struct go_calls *calls, uint64_t key)
{
	return &calls->buckets[(key >> KEY_SERIAL_SHIFT) % GO_CALL_BUCKETS];
}

/* Returns false if there is no room. */
bool go_calls_grow(struct goroutine *goroutine, size_t needed);

/* Adds a call with zeroed data, and points the goroutine at its shared word. Returns NULL if there is no room. */
static inline struct go_call *go_call_push(struct goroutine *goroutine, uintptr_t sp, uint64_t key)
{
	size_t size = sizeof(struct go_call) + (uint16_t)key - RECORD_SIZE;
	struct go_calls *calls = goroutine->calls;
	uint32_t *bucket, outermost;
	struct go_call *call;

	if (__builtin_expect(!calls || calls->end + size > calls->size, 0) && !go_calls_grow(goroutine, size))
		return NULL;
	calls = goroutine->calls;
	bucket = go_call_bucket(calls, key);
	for (outermost = *bucket; outermost && go_call_at(calls, outermost)->record.key != key;)
		outermost = go_call_at(calls, outermost)->next;
	call = go_call_at(calls, calls->end);
	call->record = (struct call_record){sp, key};
	call->stack_low = goroutine->low;
	call->stack_size = goroutine->high - goroutine->low;
	call->below = calls->top;
	call->next = *bucket;
	call->shared_word = 0;
	if (!outermost)
		outermost = *bucket = calls->end;
	call->outermost = outermost;
	for (volatile uint64_t *word = (uint64_t *)call->data; (char *)word < (char *)call + size; word += 2) {
		word[0] = 0;
		word[1] = 0;
	}
	calls->top = calls->end;
	calls->end += size;
	goroutine->shared_word = &go_call_at(calls, outermost)->shared_word;
	return call;
}

/* Takes the newest off, and points the goroutine at its shared word. Both last until the next push. */
static inline void go_call_pop(struct goroutine *goroutine, const struct go_call *call)
{
	struct go_calls *calls = goroutine->calls;

	if (call->outermost == calls->top)
		*go_call_bucket(calls, call->record.key) = call->next;
	goroutine->shared_word = &go_call_at(calls, call->outermost)->shared_word;
	calls->end = calls->top;
	calls->top = call->below;
}

/* Releases all that the goroutine holds, and runs no handler. Only within a hit. */
void goroutine_forget(struct goroutine *goroutine);
