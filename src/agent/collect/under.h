/* What a question sees of the innermost open call of the target of --under. */
#pragma once

#include "agent/collect/held.h"

struct under_call {
	struct held held;
	struct under_call *outer;
	uintptr_t stack, sp;
	size_t size;
	uint64_t values[]; /* as its question has put them */
};

/* Set in a program with cgo. Returns NULL if the running C code was not called by a goroutine. */
extern struct goroutine *(*goroutine_calling_c)(void);

/* For OP_UNDER. Returns false for null. */
bool under_value(const struct point *point, const struct step *step, uint64_t *result);
