/*
 * What the operators make of scalars. Integers are 64 bits wide, and wrap. A result is unsigned if an operand is a
 * pointer or an unsigned integer of 64 bits. Comparisons are exact, and false for null.
 */
#pragma once

#include "language/value.h"

enum infix {
	LOGICAL_OR,
	LOGICAL_AND,
	EQUAL,
	UNEQUAL,
	AT_MOST,
	AT_LEAST,
	LESS,
	MORE,
	BIT_OR,
	BIT_XOR,
	BIT_AND,
	SHIFT_LEFT,
	SHIFT_RIGHT,
	PLUS,
	MINUS,
	TIMES,
	DIVIDED,
	MODULO,
	OPERATORS
};

/* With no type, a value from here to 2^32 is taken for a negative int. One from 2^31 to here could be either. */
#define UNTYPED_NEGATIVE_FIRST UINT64_C(0xff000000)

static inline bool untyped_is_ambiguous(uint64_t bits)
{
	return bits > INT32_MAX && bits < UNTYPED_NEGATIVE_FIRST;
}

struct value apply_operator(enum infix infix, const struct value *a, const struct value *b, enum moment moment);
struct value negate(const struct value *value, enum moment moment);
struct value complement(const struct value *value, enum moment moment);

/* To one of type_named(). */
struct value cast(const struct value *value, const struct type *type, enum moment moment);

/* 0 or 1, and never null. */
const struct node *truth_of(const struct value *value, enum moment moment);
const struct node *null_as_false(const struct node *truth);
const struct node *logical_not(const struct node *truth);

const struct node *integer_of(const struct value *value, enum moment moment);

struct value integer_value(uint64_t number);
struct value float_value(double number);
