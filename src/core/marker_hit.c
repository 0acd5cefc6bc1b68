/* Fetches a USDT marker's arguments at a hit. */
#include "core/memory.h"
#include "core/site.h"

static uint64_t register_value(struct frame *frame, int reg)
{
	size_t size;
	const uint64_t *value = reg < 0 ? NULL : arch_register(frame, reg, &size);

	return value ? *value : 0;
}

static uint64_t marker_value(struct frame *frame, const struct marker_argument *argument)
{
	uint64_t value = register_value(frame, argument->base) +
			 register_value(frame, argument->index) * argument->scale + argument->offset;
	unsigned bits = 8 * argument->size;

	if (argument->memory)
		value = bits == 8    ? *(uint8_t *)value
			: bits == 16 ? *(uint16_t *)value
			: bits == 32 ? *(uint32_t *)value
				     : *(uint64_t *)value;
	value = value >> argument->shift << (64 - bits);
	return argument->is_signed ? (uint64_t)((int64_t)value >> (64 - bits)) : value >> (64 - bits);
}

void run_at_marker(struct probe_hit *hit, void *data)
{
	struct frame *frame = (struct frame *)hit;
	const struct hook *hook = (const struct hook *)frame->state.hook;
	const struct marker *marker = &hook->group->markers[hook - hook->group->hooks];
	uint64_t values[MARKER_ARGS_MAX], registers[PROBE_REGISTER_ARGS], *stack_args = hit->stack_args;

	zero_words(values, sizeof values);
	for (size_t i = 0; i < marker->count; i++)
		values[i] = marker_value(frame, &marker->arguments[i]);
	copy_words(registers, hit->arg, sizeof registers);
	copy_words(hit->arg, values, sizeof registers);
	hit->stack_args = values + PROBE_REGISTER_ARGS;
	hook->hot.on_entry(hit, data);
	copy_words(hit->arg, registers, sizeof registers);
	hit->stack_args = stack_args;
}
