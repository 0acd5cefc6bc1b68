#include "agent/groups/slowest.h"

#include "agent/collect/code_map.h"
#include "agent/collect/identity.h"
#include "agent/collect/stack_ids.h"
#include "agent/groups/asked_call.h"
#include "agent/methods/latency.h"
#include "session/slow_calls.h"

static struct slow_entry *least_of(struct slow_calls *list)
{
	struct slow_entry *least = list->entries;

	for (struct slow_entry *entry = least; entry < list->entries + list->count; entry++)
		if (entry->ticks < least->ticks)
			least = entry;
	return least;
}

static struct slow_call *room_in(struct collector *collector, struct slow_entry *entry, size_t size)
{
	struct slow_call *call = link_at(&collector->link, entry->call);
	shared_offset larger;

	if (entry->call && call->capacity >= size)
		return call;
	call = shared_fill(collector, &larger, sizeof *call + 2 * size);
	if (call) {
		*call = (struct slow_call){.version = 1, .capacity = 2 * size};
		STORE(entry->call, larger);
	}
	return call;
}

/* The stack of a call that was left is being taken down, and cannot be walked. */
static OUT_OF_LINE void keep(const struct evaluation *evaluation, struct slow_calls *list, shared_offset stack)
{
	const struct point *point = evaluation->point;
	bool is_full = list->count == point->question->slowest;
	struct slow_entry *entry = is_full ? least_of(list) : &list->entries[list->count];
	struct slow_call *call = room_in(point->collector, entry, values_size(evaluation));
	struct caller_ids ids = caller_ids(evaluation->writer);

	if (!call)
		return;
	if (!stack && !evaluation->is_left)
		stack = stack_id(evaluation->hit, point, &evaluation->writer->lane->stacks);
	STORE(call->version, call->version | 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	call->size = values_size(evaluation);
	call->question = point->question_index;
	call->pid = ids.pid;
	call->tid = ids.tid;
	call->goroutine = own_goroutine() ? own_goroutine()->id : 0;
	call->stack = stack;
	call->is_left = evaluation->is_left && point->question->role != QUESTION_STARTS_PAIR;
	call->caller = call->is_left ? frame_at(point->collector, (uintptr_t)evaluation->hit->caller)
				     : (struct stack_frame){0};
	call->ticks = entry->ticks = evaluation->duration_ticks;
	memcpy(call->values, values_of(evaluation), call->size);
	STORE(call->version, call->version + 1);
	STORE(list->count, list->count + !is_full);
	if (list->count == point->question->slowest)
		list->threshold = least_of(list)->ticks;
}

void keep_if_slow(const struct evaluation *evaluation, shared_offset stack)
{
	const struct point *point = evaluation->point;
	struct histogram *histogram = latency_histogram(evaluation->writer, point);
	size_t size = sizeof(struct slow_calls) + point->question->slowest * sizeof(struct slow_entry);
	struct slow_calls *list = histogram ? shared_object(point->collector, &histogram->slowest, size) : NULL;

	if (list && (evaluation->duration_ticks > list->threshold || list->count < point->question->slowest))
		keep(evaluation, list, stack);
}
