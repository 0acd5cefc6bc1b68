/* The buffer that every back end's emitters write to. A failure is kept, so that only the last caller has to look. */
#pragma once

#include "base/util.h"

struct code {
	uint8_t *bytes;
	size_t size, capacity;
	uintptr_t address; /* where the first byte will run */
	const char *error; /* the first thing that went wrong */
};

static inline uintptr_t code_here(const struct code *code)
{
	return code->address + code->size;
}

static inline void code_fail(struct code *code, const char *why)
{
	if (!code->error)
		code->error = why;
}

static inline void emit_bytes(struct code *code, const void *bytes, size_t size)
{
	if (size > code->capacity - code->size) {
		code_fail(code, "its detour would be too large");
		return;
	}
	memcpy(code->bytes + code->size, bytes, size);
	code->size += size;
}

static inline bool fits_signed(int64_t value, unsigned bits)
{
	return sign_extend(value, bits) == value;
}
