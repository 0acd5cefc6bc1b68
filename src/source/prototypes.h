/* The table that derive_prototypes.py makes at build time. It has no pointers, so it costs nothing until it is read. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The positive ones are the compilers' own numbers, from __builtin_classify_type(). */
enum {
	SHAPE_OF_STRINGS = -4, /* a pointer to strings */
	SHAPE_OF_STRING = -3,
	SHAPE_OF_FUNCTION = -2,
	SHAPE_OF_VOID = -1,
	SHAPE_OF_INTEGER_LAST = 4,
	SHAPE_OF_POINTER = 5,
	SHAPE_OF_FLOAT = 8,
	SHAPE_OF_STRUCT = 12,
	SHAPE_OF_UNION = 13,
};

struct c_shape {
	int8_t class;
	uint8_t is_signed, is_long_double;
	uint16_t size;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type */
/* clang-format off */
#define SHAPE_OF(type) { \
	__builtin_classify_type(*(type *)0), \
	_Generic(*(type *)0, signed char: 1, short: 1, int: 1, long: 1, long long: 1, default: 0), \
	_Generic(*(type *)0, long double: 1, default: 0), \
	sizeof(type), \
}
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a function does with the bytes that a parameter points at. */
enum { USE_PLAIN, USE_FILLED, USE_FILLED_BY_RESULT, USE_COUNTED_BY_NEXT };

struct prototype_parameter {
	char name[20];
	struct c_shape shape;
	uint8_t use;
};

struct prototype {
	char name[40];
	struct c_shape result;
	uint16_t count;
	uint32_t first; /* of prototype_parameters */
};

/* By name. */
extern const struct prototype prototypes[];
extern const size_t prototype_count;
extern const struct prototype_parameter prototype_parameters[];
