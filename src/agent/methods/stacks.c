#include "agent/methods/stacks.h"

#include "agent/collect/stack_ids.h"

static void add_value(uint64_t *payload, uint64_t value, bool is_signed)
{
	payload[STACK_SUM] += value;
	payload[STACK_MAGNITUDE] += (is_signed && (int64_t)value < 0 ? -value : value) >> 32;
}

static void take(const struct passed_call *call)
{
	shared_offset id = stack_id(call->hit, call->point, &call->writer->lane->stacks);
	struct kept_number sum = call->point->question->sum;
	uint64_t *payload = stack_payload(call->point->collector, id);

	if (!id)
		return;
	payload[STACK_CALLS]++;
	if (sum.kind && call->saved->present >> sum.slot & 1)
		add_value(payload, call->saved->values[sum.slot], sum.kind == NUMBER_SIGNED);
	else if (sum.kind)
		payload[STACK_NULLS]++;
}

const struct method stacks_method = {.take = take, .needs_frames = true, .needs_full_path = true};
