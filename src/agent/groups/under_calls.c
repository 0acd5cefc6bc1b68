#include "agent/groups/under_calls.h"

#include "agent/collect/under.h"
#include "agent/groups/asked_call.h"
#include "base/sparse_memory.h"

#define STACK_SIZE_USUAL (8 << 20)

/* Calls that lie deeper on the same stack were left by a jump that we did not see. */
static void forget_deeper(struct open_targets *open, uintptr_t stack, uintptr_t sp)
{
	while (open->under && open->under->stack == stack && sp - open->under->sp - 1 < STACK_SIZE_USUAL)
		open->under = open->under->outer;
}

void under_entry(struct probe_hit *hit, void *data)
{
	const struct point *point = data;
	struct open_targets *open = open_targets_of(point);
	struct evaluation evaluation;
	struct saved_values saved;
	struct under_call *call;

	saved.present = 0;
	if (!open || !begin_asking(&evaluation, hit, point, &saved))
		return;
	evaluate(&evaluation, steps_of(point->question));
	/* The spare word is for a text that is cut; see under_value(). */
	call = held_take(point->collector, sizeof *call + values_size(&evaluation) + sizeof(uint64_t));
	if (!call)
		return;
	call->stack = running_thread()->stack;
	call->sp = (uintptr_t)hit->stack_args - (own_goroutine() ? own_goroutine()->origin : 0);
	call->size = values_size(&evaluation);
	copy_words(call->values, values_of(&evaluation), call->size);
	forget_deeper(open, call->stack, call->sp);
	call->outer = open->under;
	*(struct under_call **)probe_call_data(hit) = call;
	COMPILER_BARRIER();
	open->under = call;
}

void under_end(struct probe_hit *hit, void *point)
{
	struct under_call *call = *(struct under_call **)probe_call_data(hit), **link;
	struct open_targets *open = call ? open_targets_of(point) : NULL;

	if (!open)
		return;
	forget_deeper(open, call->stack, call->sp);
	for (link = &open->under; *link && *link != call;)
		link = &(*link)->outer;
	if (*link)
		*link = call->outer;
	COMPILER_BARRIER();
	held_release(&call->held);
}
