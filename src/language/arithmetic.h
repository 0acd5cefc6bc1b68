/* The operations on integers. The compiler folds constants with the same code that a hit runs. */
#pragma once

#include "base/util.h"
#include "language/operations.h"

static ALWAYS_INLINE uint64_t extend_bits(uint64_t value, unsigned bits, bool is_signed)
{
	value <<= 64 - bits;
	return is_signed ? (uint64_t)((int64_t)value >> (64 - bits)) : value >> (64 - bits);
}

static ALWAYS_INLINE bool is_negative(uint64_t value, bool is_signed)
{
	return is_signed && (int64_t)value < 0;
}

static ALWAYS_INLINE bool integers_equal(uint64_t a, uint64_t b, unsigned flags)
{
	return a == b && is_negative(a, flags & A_IS_SIGNED) == is_negative(b, flags & B_IS_SIGNED);
}

static ALWAYS_INLINE bool integer_is_less(uint64_t a, uint64_t b, unsigned flags)
{
	bool a_is_negative = is_negative(a, flags & A_IS_SIGNED);

	return a_is_negative == is_negative(b, flags & B_IS_SIGNED) ? a < b : a_is_negative;
}

/* Rounds towards zero. `b` is not 0. */
static ALWAYS_INLINE uint64_t divide_integers(uint64_t a, uint64_t b, unsigned flags, bool wants_remainder)
{
	bool a_is_negative = is_negative(a, flags & A_IS_SIGNED), b_is_negative = is_negative(b, flags & B_IS_SIGNED);
	uint64_t dividend = a_is_negative ? -a : a, divisor = b_is_negative ? -b : b;
	uint64_t result = wants_remainder ? dividend % divisor : dividend / divisor;

	return a_is_negative != (b_is_negative && !wants_remainder) ? -result : result;
}

static ALWAYS_INLINE uint64_t shift_right(uint64_t a, uint64_t count, bool is_signed)
{
	if (is_signed)
		return (uint64_t)((int64_t)a >> MIN(count, 63));
	return count < 64 ? a >> count : 0;
}

/* For OP_ADD to OP_LESS. Returns false for null. */
static ALWAYS_INLINE bool calculate(enum operation operation, uint64_t a, uint64_t b, unsigned flags, uint64_t *result)
{
	switch (operation) {
	case OP_ADD:
		*result = a + b;
		return true;
	case OP_SUBTRACT:
		*result = a - b;
		return true;
	case OP_MULTIPLY:
		*result = a * b;
		return true;
	case OP_DIVIDE:
	case OP_REMAINDER:
		*result = b ? divide_integers(a, b, flags, operation == OP_REMAINDER) : 0;
		return b;
	case OP_SHIFT_LEFT:
		*result = b < 64 ? a << b : 0;
		return true;
	case OP_SHIFT_RIGHT:
		*result = shift_right(a, b, flags & A_IS_SIGNED);
		return true;
	case OP_AND:
		*result = a & b;
		return true;
	case OP_OR:
		*result = a | b;
		return true;
	case OP_XOR:
		*result = a ^ b;
		return true;
	case OP_EQUAL:
		*result = integers_equal(a, b, flags);
		return true;
	default:
		*result = integer_is_less(a, b, flags);
		return true;
	}
}
