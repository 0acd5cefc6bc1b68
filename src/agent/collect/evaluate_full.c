#include "agent/collect/evaluate_full.h"

#include "agent/collect/code_map.h"
#include "agent/engine/threads.h"
#include "core/hit/return_stubs.h"
#include "core/hit/usdt_args.h"
#include "core/unwind/backtrace.h"
#include "language/operations.h"

union number {
	uint64_t bits;
	double wide;
	float narrow;
};

static uint64_t bits_of(double number)
{
	return (union number){.wide = number}.bits;
}

static uint64_t narrow_bits_of(double number)
{
	union number narrowed = {0};

	narrowed.narrow = (float)number;
	return narrowed.bits;
}

static bool read_register(const struct frame *frame, const struct step *step, uint64_t *result)
{
	size_t size = 0;
	const char *place = marker_register(frame, arch_register((struct frame *)frame, (int)step->value, &size));

	*result = 0;
	if (place && step->size < size)
		memcpy(result, place + step->size, MIN(size - step->size, sizeof *result));
	return place && step->size < size;
}

/* A tail call is made by the function that jumps. That is known if its return is probed. */
static uintptr_t origin_of_call(const struct probe_hit *hit)
{
	const struct frame *frame = (const struct frame *)hit;
	const struct return_slot *slot = hit->caller && !running_thread()->goroutine
						 ? return_slot_at(frame_return_address((struct frame *)frame))
						 : NULL;

	if (slot)
		return slot->site->address;
	return hit->caller ? (uintptr_t)hit->caller - 1 : frame->state.site->address;
}

/* An inlined copy is called by the function that it lies in. Returns 0 if the stack cannot be walked. */
static OUT_OF_LINE uintptr_t inner_caller(const struct probe_hit *hit, bool is_inlined)
{
	uintptr_t return_address;
	struct walk walk;

	if (is_inlined)
		return ((const struct frame *)hit)->state.site->address + 1;
	walk_from_hit(&walk, hit);
	walk.is_for_naming = true;
	if (walk.starts_at_site)
		walk_frames(&walk, &return_address, 1);
	return walk_frames(&walk, &return_address, 1) ? return_address : 0;
}

static uint64_t calculate_floats(enum operation operation, double a, double b)
{
	switch (operation) {
	case OP_FLOAT_ADD:
		return bits_of(a + b);
	case OP_FLOAT_SUBTRACT:
		return bits_of(a - b);
	case OP_FLOAT_MULTIPLY:
		return bits_of(a * b);
	case OP_FLOAT_DIVIDE:
		return bits_of(a / b);
	case OP_FLOAT_EQUAL:
		return a == b;
	case OP_FLOAT_LESS:
		return a < b;
	default:
		return a <= b;
	}
}

bool evaluate_in_full(const struct probe_hit *hit, const struct collector *collector, const struct step *step,
		      uint64_t a, uint64_t b, uint64_t *result)
{
	double first = (union number){a}.wide, second = (union number){b}.wide;

	switch (step->operation) {
	case OP_REGISTER:
		return read_register((const struct frame *)hit, step, result);
	case OP_IS_FROM:
		*result = is_in_from_module(collector, origin_of_call(hit));
		return true;
	case OP_INNER_CALLER:
		*result = inner_caller(hit, step->value);
		return *result;
	case OP_FLOAT_ARGUMENT:
		*result = (step->size == sizeof(float) ? narrow_bits_of
						       : bits_of)(probe_float_arg(hit, step->value, step->size));
		return true;
	case OP_WIDEN_FLOAT:
		*result = bits_of((union number){a}.narrow);
		return true;
	case OP_NARROW_FLOAT:
		*result = narrow_bits_of(first);
		return true;
	case OP_TO_FLOAT:
		*result = bits_of(step->flags & A_IS_SIGNED ? (double)(int64_t)a : (double)a);
		return true;
	case OP_TO_INTEGER:
		if (!(first >= -0x1p63 && first < 0x1p64))
			return false;
		*result = first < 0 ? (uint64_t)(int64_t)first : (uint64_t)first;
		return true;
	default:
		*result = calculate_floats(step->operation, first, second);
		return step->operation != OP_FLOAT_DIVIDE || second != 0;
	}
}
