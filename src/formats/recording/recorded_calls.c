/*
 * Calls are matched by stack pointer. Open calls that the thread is not in, as far as the events tell, are set aside as
 * a strand. They are suspended in a coroutine, or were left in a way that was not seen, and only a later exit tells.
 */
#include "formats/recording/recorded_calls.h"

#include <stdlib.h>

#define DEPTH_MAX (1 << 20)
#define TAIL_CHAIN_MAX 256
#define FAR ((64 << 20) / 8) /* two calls that lie further apart are on different stacks */

struct strand {
	struct vec calls; /* empty if the strand is free */
	uint64_t stack, seen;
	uint32_t lane;
};

static size_t depth_of(const struct vec *calls)
{
	return VEC_COUNT(calls, struct recorded_call);
}

static struct recorded_call *open_call(const struct vec *calls, size_t from_top)
{
	return from_top < depth_of(calls) ? VEC_AT(calls, struct recorded_call, depth_of(calls) - 1 - from_top) : NULL;
}

static uint64_t key_of(const struct recorded_thread *thread, uint64_t word)
{
	return (uint64_t)(thread->lane + 1) << 41 ^ word ^ UINT64_C(1) << 63;
}

static void remember(struct hash_map *map, uint64_t key, uint64_t value)
{
	uint64_t *place = hash_map_put(map, key);

	if (place)
		*place = value;
}

static uint64_t clipped(const struct call_selection *selection, uint64_t ticks)
{
	return MIN(MAX(ticks, selection->since), selection->before ?: UINT64_MAX);
}

static uint64_t ticks_until(const struct call_builder *builder, const struct recorded_call *call, uint64_t at)
{
	uint64_t from = clipped(&builder->selection, call->start), to = clipped(&builder->selection, at);

	return MAX(to > from ? to - from : 0, call->children);
}

/* How long a call would have lasted is not known if it was open at the end. */
static bool is_selected(const struct call_builder *builder, uint64_t start, uint64_t end)
{
	const struct call_selection *selection = &builder->selection;

	return (end - start >= selection->least || builder->is_ending_thread) && end >= selection->since &&
	       (!selection->before || start < selection->before);
}

static void end_call(struct call_builder *builder, struct recorded_thread *thread, struct vec *calls, uint64_t at,
		     bool returned)
{
	struct recorded_call *call = open_call(calls, 0), *parent = open_call(calls, 1);
	uint64_t start = call->start, end = MAX(at, start), ticks = call->children;

	if (builder->visitors.left && is_selected(builder, start, end)) {
		ticks = ticks_until(builder, call, end);
		call->start = clipped(&builder->selection, start);
		call->is_clipped |= call->start != start || clipped(&builder->selection, end) != end;
		call->is_unfinished = !returned;
		builder->visitors.left(builder->context, thread, call, ticks);
	}
	if (parent && builder->visitors.needs_nesting)
		parent->children += ticks;
	if (call->values[0] || call->values[1]) {
		free(call->values[0]);
		free(call->values[1]);
	}
	builder->ended++;
	builder->last_end = MAX(builder->last_end, end);
	calls->size -= sizeof *call;
}

static void abandon(struct call_builder *builder, struct recorded_thread *thread, size_t count)
{
	for (; count && thread->calls.size; count--)
		end_call(builder, thread, &thread->calls, thread->seen, false);
}

/* Returns the thread's strand of that number, or NULL. The maps may hold numbers that have been used again. */
static struct strand *strand_of(const struct call_builder *builder, const struct recorded_thread *thread,
				uint64_t number)
{
	struct strand *strand = number ? VEC_AT(&builder->strands, struct strand, number - 1) : NULL;

	return strand && strand->calls.size && strand->lane == thread->lane ? strand : NULL;
}

static void release(struct call_builder *builder, struct recorded_thread *thread, struct strand *strand)
{
	uint32_t number = strand - VEC_AT(&builder->strands, struct strand, 0) + 1;

	vec_free(&strand->calls);
	vec_append(&builder->free_strands, &number, sizeof number);
	thread->strands--;
	if (thread->home == number)
		thread->home = 0;
}

static void abandon_strand(struct call_builder *builder, struct recorded_thread *thread, struct strand *strand)
{
	while (strand->calls.size)
		end_call(builder, thread, &strand->calls, strand->seen, false);
	release(builder, thread, strand);
}

/* The strand that last had a call at this stack pointer. */
static struct strand *strand_at(const struct call_builder *builder, const struct recorded_thread *thread, uint64_t sp)
{
	return strand_of(builder, thread, hash_map_get(&builder->by_sp, key_of(thread, sp)));
}

static uint32_t new_strand(struct call_builder *builder)
{
	struct vec *spares = &builder->free_strands;

	if (!spares->size)
		return VEC_PUSH(&builder->strands, struct strand) ? VEC_COUNT(&builder->strands, struct strand) : 0;
	spares->size -= sizeof(uint32_t);
	return *VEC_AT(spares, uint32_t, VEC_COUNT(spares, uint32_t));
}

/* Makes a strand of the innermost calls, and returns its number, or 0. An older one in that place has ended. */
static uint32_t set_aside(struct call_builder *builder, struct recorded_thread *thread, size_t count)
{
	struct recorded_call *first = count ? open_call(&thread->calls, count - 1) : NULL,
			     *parent = open_call(&thread->calls, count);
	struct strand strand = {.stack = thread->stack, .seen = thread->seen, .lane = thread->lane}, *older;
	uint32_t number = first && !builder->ends_are_implied ? new_strand(builder) : 0;

	if (!number || !vec_append(&strand.calls, first, count * sizeof *first)) {
		abandon(builder, thread, count);
		return 0;
	}
	older = strand_at(builder, thread, first[count - 1].sp);
	if (older && open_call(&older->calls, 0)->sp == first[count - 1].sp)
		abandon_strand(builder, thread, older);
	if (parent && builder->visitors.needs_nesting)
		parent->children += ticks_until(builder, first, thread->seen);
	for (size_t i = 0; i < count; i++)
		remember(&builder->by_sp, key_of(thread, first[i].sp), number);
	*VEC_AT(&builder->strands, struct strand, number - 1) = strand;
	thread->calls.size -= count * sizeof *first;
	thread->strands++;
	return number;
}

/* Makes the strand's calls the open ones, and returns the number of a strand for those that were. */
static uint32_t resume(struct call_builder *builder, struct recorded_thread *thread, struct strand *strand)
{
	struct strand resumed = *strand;
	uint32_t number;

	strand->calls = (struct vec){0};
	release(builder, thread, strand);
	number = set_aside(builder, thread, depth_of(&thread->calls));
	vec_free(&thread->calls);
	thread->calls = resumed.calls;
	thread->seen = resumed.seen;
	for (size_t at = depth_of(&thread->calls); at--;)
		remember(&builder->outermost,
			 key_of(thread, VEC_AT(&thread->calls, struct recorded_call, at)->function), at);
	return number;
}

static void switch_stack(struct call_builder *builder, struct recorded_thread *thread, uint64_t stack)
{
	uint32_t number = set_aside(builder, thread, depth_of(&thread->calls));
	struct strand *strand = strand_of(builder, thread, hash_map_get(&builder->by_stack, key_of(thread, stack)));

	remember(&builder->by_stack, key_of(thread, thread->stack), number);
	thread->stack = stack;
	if (strand && strand->stack == stack)
		resume(builder, thread, strand);
}

static size_t count_below(const struct vec *calls, uint64_t sp)
{
	const struct recorded_call *call;
	size_t count = 0;

	while ((call = open_call(calls, count)) && call->sp < sp)
		count++;
	return count;
}

void builder_displace(struct call_builder *builder, struct recorded_thread *thread, uint64_t sp)
{
	set_aside(builder, thread, count_below(&thread->calls, sp + 1));
}

/* Calls at one stack pointer are a chain of tail calls, which holds a function only once. Returns its place plus 1. */
static size_t find_in_chain(const struct vec *calls, size_t from_top, const struct call_event *event)
{
	const struct recorded_call *call;

	for (size_t i = 0; i < TAIL_CHAIN_MAX && (call = open_call(calls, from_top + i)) && call->sp == event->sp; i++)
		if (call->function == event->function)
			return i + 1;
	return 0;
}

static bool is_near(const struct vec *calls, uint64_t sp)
{
	return calls->size && open_call(calls, 0)->sp - sp + FAR < 2 * (uint64_t)FAR;
}

/* Coroutines that switch by code of their own leave no event. The thread's own stack at least lies far from theirs. */
static void find_stack_of_entry(struct call_builder *builder, struct recorded_thread *thread, uint64_t sp)
{
	struct strand *home = strand_of(builder, thread, thread->home);
	const struct recorded_call *top = open_call(&thread->calls, 0);

	if (builder->ends_are_implied || is_near(&thread->calls, sp))
		return;
	if (home && is_near(&home->calls, sp))
		resume(builder, thread, home);
	else if (top && top->sp > sp && !home)
		thread->home = set_aside(builder, thread, depth_of(&thread->calls));
	else if (top && top->sp > sp)
		set_aside(builder, thread, depth_of(&thread->calls));
}

static bool is_recursive(struct call_builder *builder, const struct recorded_thread *thread, uint32_t function)
{
	uint64_t *place = hash_map_put(&builder->outermost, key_of(thread, function));

	if (place && *place < depth_of(&thread->calls) &&
	    VEC_AT(&thread->calls, struct recorded_call, *place)->function == function)
		return true;
	if (place)
		*place = depth_of(&thread->calls);
	return false;
}

static void push(struct call_builder *builder, struct recorded_thread *thread, const struct call_event *event)
{
	bool recurs = builder->visitors.needs_recursion && is_recursive(builder, thread, event->function);
	struct recorded_call *call;

	thread->seen = event->ticks;
	call = depth_of(&thread->calls) <= DEPTH_MAX ? VEC_PUSH(&thread->calls, struct recorded_call) : NULL;
	if (!call) {
		free(event->values);
		builder->dropped++;
		return;
	}
	*call = (struct recorded_call){.function = event->function,
				       .sp = event->sp,
				       .start = event->ticks,
				       .is_recursive = recurs,
				       .is_clipped = event->is_clipped,
				       .is_mark = event->is_mark,
				       .values = {event->values}};
	if (builder->visitors.entered)
		builder->visitors.entered(builder->context, call, open_call(&thread->calls, 1));
	if (event->is_mark)
		end_call(builder, thread, &thread->calls, event->ticks, true);
}

static void enter(struct call_builder *builder, struct recorded_thread *thread, const struct call_event *event)
{
	size_t below;

	find_stack_of_entry(builder, thread, event->sp);
	below = count_below(&thread->calls, event->sp);
	if (below)
		set_aside(builder, thread, below);
	abandon(builder, thread, find_in_chain(&thread->calls, 0, event));
	push(builder, thread, event);
}

static void resume_for_exit(struct call_builder *builder, struct recorded_thread *thread,
			    const struct call_event *event)
{
	struct strand *strand = strand_at(builder, thread, event->sp);
	bool leaves_home = thread->calls.size && open_call(&thread->calls, 0)->sp > event->sp + FAR;
	uint32_t number;

	if (!strand || !find_in_chain(&strand->calls, count_below(&strand->calls, event->sp), event))
		return;
	builder->unseen_switches += strand != strand_of(builder, thread, thread->home);
	number = resume(builder, thread, strand);
	if (leaves_home && !thread->home)
		thread->home = number;
}

static void leave(struct call_builder *builder, struct recorded_thread *thread, const struct call_event *event)
{
	size_t below = count_below(&thread->calls, event->sp), place = find_in_chain(&thread->calls, below, event);

	if (!place) {
		resume_for_exit(builder, thread, event);
		below = count_below(&thread->calls, event->sp);
		place = find_in_chain(&thread->calls, below, event);
	}
	if (below)
		set_aside(builder, thread, below);
	abandon(builder, thread, place ? place - 1 : 0);
	thread->seen = event->ticks;
	if (!place) {
		free(event->values);
		return;
	}
	open_call(&thread->calls, 0)->values[1] = event->values;
	end_call(builder, thread, &thread->calls, event->ticks, event->kind == RECORD_EXIT);
}

void builder_take(struct call_builder *builder, struct recorded_thread *thread, const struct call_event *event)
{
	if (event->stack != thread->stack)
		switch_stack(builder, thread, event->stack);
	if (event->is_mark)
		push(builder, thread, event);
	else if (event->kind == RECORD_ENTRY)
		enter(builder, thread, event);
	else
		leave(builder, thread, event);
}

void builder_each_strand(const struct call_builder *builder, const struct recorded_thread *thread,
			 strand_visitor *visit, void *context)
{
	for (int pass = 0; thread->strands && pass < 2; pass++) {
		for (size_t number = 1; number <= VEC_COUNT(&builder->strands, struct strand); number++) {
			const struct strand *strand = strand_of(builder, thread, number);
			bool waits = strand && strand->stack != thread->stack &&
				     hash_map_get(&builder->by_stack, key_of(thread, strand->stack)) == number;

			if (strand && waits == (pass == 1))
				visit(context, strand->stack, &strand->calls, !waits);
		}
	}
}

void builder_end_thread(struct call_builder *builder, struct recorded_thread *thread)
{
	if (builder->visitors.thread_ends)
		builder->visitors.thread_ends(builder->context, thread);
	builder->is_ending_thread = true;
	abandon(builder, thread, SIZE_MAX);
	for (size_t number = VEC_COUNT(&builder->strands, struct strand); number && thread->strands; number--)
		if (strand_of(builder, thread, number))
			abandon_strand(builder, thread, strand_of(builder, thread, number));
	builder->is_ending_thread = false;
	vec_free(&thread->calls);
	*thread = (struct recorded_thread){.lane = thread->lane};
}

void builder_free(struct call_builder *builder)
{
	vec_free(&builder->strands);
	vec_free(&builder->free_strands);
	hash_map_free(&builder->by_stack);
	hash_map_free(&builder->by_sp);
	hash_map_free(&builder->outermost);
}
