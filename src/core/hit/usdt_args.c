#include "core/hit/usdt_args.h"

#include "base/sparse_memory.h"
#include "core/hit/hook.h"

static uint64_t register_value(struct frame *frame, int reg)
{
	size_t size;
	const uint64_t *value = reg < 0 ? NULL : arch_register(frame, reg, &size);

	return value ? *value : 0;
}

static uint64_t index_value(struct frame *frame, const struct marker_argument *argument)
{
	uint64_t index = register_value(frame, argument->index);

	if (argument->index_form == INDEX_SIGNED_32)
		return (uint64_t)(int32_t)index;
	return argument->index_form == INDEX_UNSIGNED_32 ? (uint32_t)index : index;
}

static uint64_t load_sized(uintptr_t address, size_t size)
{
	switch (size) {
	case sizeof(uint8_t):
		return *(uint8_t *)address;
	case sizeof(uint16_t):
		return *(uint16_t *)address;
	case sizeof(uint32_t):
		return *(uint32_t *)address;
	default:
		return *(uint64_t *)address;
	}
}

static uint64_t marker_value(struct frame *frame, const struct marker_argument *argument)
{
	uint64_t value = register_value(frame, argument->base) + index_value(frame, argument) * argument->scale +
			 argument->offset;
	unsigned bits = 8 * argument->size;

	if (argument->is_unreadable)
		return 0;
	if (argument->per_thread)
		value += arch_thread_pointer();
	if (argument->memory)
		value = load_sized(value, argument->size);
	value = value >> argument->shift << (64 - bits);
	return argument->is_signed ? (uint64_t)((int64_t)value >> (64 - bits)) : value >> (64 - bits);
}

/* The marker's arguments take the registers' place in the hit. hit.stack_args points into this meanwhile. */
struct marker_call {
	uint64_t registers[PROBE_REGISTER_ARGS];
	uint64_t values[MARKER_ARGS_MAX];
};

void *marker_register(const struct frame *frame, void *place)
{
	const struct hook *hook = (const struct hook *)frame->state.hook;
	size_t offset = (uintptr_t)place - (uintptr_t)frame->hit.arg;

	if (!hook->group->markers || frame->state.phase != HIT_ENTRY || offset >= sizeof frame->hit.arg)
		return place;
	return (char *)(frame->hit.stack_args - PROBE_REGISTER_ARGS) - offsetof(struct marker_call, values) + offset;
}

void run_at_marker(struct probe_hit *hit, void *data)
{
	struct frame *frame = (struct frame *)hit;
	const struct hook *hook = (const struct hook *)frame->state.hook;
	const struct marker *marker = &hook->group->markers[hook - hook->group->hooks];
	uint64_t *stack_args = hit->stack_args;
	struct marker_call call;

	zero_words(call.values, sizeof call.values);
	for (size_t i = 0; i < marker->count; i++)
		call.values[i] = marker_value(frame, &marker->arguments[i]);
	copy_words(call.registers, hit->arg, sizeof call.registers);
	copy_words(hit->arg, call.values, sizeof call.registers);
	hit->stack_args = call.values + PROBE_REGISTER_ARGS;
	hook->hot.on_entry(hit, data);
	copy_words(hit->arg, call.registers, sizeof call.registers);
	hit->stack_args = stack_args;
}
