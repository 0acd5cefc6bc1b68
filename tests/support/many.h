/* Forty functions, many_00 to many_39, with the prologues that a compiler gives to four kinds of code. */
#pragma once

#include "support.h"

#define MANY 40

TARGET long identity(long n)
{
	return n;
}

static volatile long many_zero;

#define LEAF(id)                      \
	TARGET long many_##id(long n) \
	{                             \
		return n + 1##id;     \
	}
#define TAIL(id)                            \
	TARGET long many_##id(long n)       \
	{                                   \
		return identity(n + 1##id); \
	}
#define CALLS(id)                                             \
	TARGET long many_##id(long n)                         \
	{                                                     \
		return identity(n) - n + identity(n) + 1##id; \
	}
#define LOADS(id)                             \
	TARGET long many_##id(long n)         \
	{                                     \
		return many_zero + n + 1##id; \
	}
#define TEN(tens)      \
	LEAF(tens##0)  \
	TAIL(tens##1)  \
	CALLS(tens##2) \
	LOADS(tens##3) CALLS(tens##4) LEAF(tens##5) CALLS(tens##6) TAIL(tens##7) LOADS(tens##8) CALLS(tens##9)
#define NAMES(tens)                                                                                     \
	many_##tens##0, many_##tens##1, many_##tens##2, many_##tens##3, many_##tens##4, many_##tens##5, \
		many_##tens##6, many_##tens##7, many_##tens##8, many_##tens##9

TEN(0)
TEN(1)
TEN(2)
TEN(3)

static long (*const many[MANY])(long) = {NAMES(0), NAMES(1), NAMES(2), NAMES(3)};

/* Calls one of them, and returns whether its result was right. */
static inline long many_work(long which, long n)
{
	return many[which](n) == n + 100 + which;
}
