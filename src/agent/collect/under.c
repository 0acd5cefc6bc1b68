#include "agent/collect/under.h"

#include "language/operations.h"

struct goroutine *(*goroutine_calling_c)(void);

/* A coroutine runs under its own calls and those of the thread's stack, but not under another coroutine's. */
static const struct under_call *innermost_of(const struct open_targets *open)
{
	const struct under_call *of_thread = NULL;

	for (const struct under_call *call = open ? open->under : NULL; call; call = call->outer) {
		if (call->stack == running_thread()->stack)
			return call;
		if (!call->stack && !of_thread)
			of_thread = call;
	}
	return of_thread;
}

/* With cgo, C code runs under the calls of the goroutine that has called it, and Go code under those of its thread. */
static OUT_OF_LINE const struct under_call *in_other_language(const struct point *point)
{
	const struct goroutine *caller = running_thread()->goroutine ? NULL : goroutine_calling_c();
	const struct holdings *holdings = own_goroutine() ? running_thread()->holdings : NULL;
	const struct open_targets *all = caller ? caller->targets : holdings ? holdings->open : NULL;

	if (!all || all[point->writer].token != point->collector->link.settings.token)
		return NULL;
	return caller ? all[point->writer].under : innermost_of(&all[point->writer]);
}

static const struct under_call *innermost(const struct point *point)
{
	const struct under_call *call = innermost_of(open_targets_of(point));

	return call || !goroutine_calling_c ? call : in_other_language(point);
}

static const struct put_value *value_in(const struct under_call *call, size_t column)
{
	const struct put_value *value = (const void *)call->values, *end = (const void *)((char *)value + call->size);

	while (value != end && value->column != column)
		value = next_put_value(value);
	return value == end ? NULL : value;
}

bool under_value(const struct point *point, const struct step *step, uint64_t *result)
{
	const struct under_call *call = innermost(point);
	const struct put_value *value;

	if (step->size == UNDER_IS_OPEN) {
		*result = call != NULL;
		return true;
	}
	value = call ? value_in(call, step->value) : NULL;
	if (!value)
		return false;
	if (step->size == UNDER_BITS)
		*result = value->bits;
	else if (step->size == UNDER_TEXT)
		*result = value->bits ? (uintptr_t)(value + 1) : 0;
	else /* One more byte makes it count as cut again. */
		*result = value->size + (value->status == PUT_CUT && value->size == TEXT_BYTES_MAX);
	return step->size == UNDER_BITS || value->is_text;
}
