/* The buffer that every back end's emitters write to. A failure is kept, so that only the last caller has to look. */
#pragma once

#include "arch/arch.h"
#include "base/util.h"

struct code {
	uint8_t *bytes;
	size_t size, capacity;
	uintptr_t address;		    /* where the first byte will run */
	const char *error;		    /* the first thing that went wrong */
	uint16_t literals[DETOUR_LITERALS]; /* for detour_layout */
	size_t literal_count;
	int deepest;		  /* the most that state.depth has been */
	struct detour_rows *rows; /* or NULL, if this is no detour */
	struct detour_row state;  /* what holds at the next instruction; an emitter that changes it says so */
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

/* Starts a row if the state has changed. */
void code_note_state(struct code *code);

/* The next instruction is reached from the one at this offset, and so has its state. */
void code_follow(struct code *code, size_t offset);

/* The stack pointer has gone down, or up past what was saved. */
static inline void code_moved_sp(struct code *code, int by)
{
	code->state.depth = (int16_t)(code->state.depth - by);
	code->deepest = MAX(code->deepest, code->state.depth);
	for (size_t i = 0; i < DETOUR_SCRATCH; i++)
		if (code->state.saved[i] > code->state.depth)
			code->state.saved[i] = 0;
}

/* The program's value of a scratch register is now at this offset from the stack pointer, unless it was saved before.
 */
static inline void code_saved(struct code *code, size_t scratch, int offset)
{
	if (!code->state.saved[scratch])
		code->state.saved[scratch] = (int16_t)(code->state.depth - offset);
}

static inline void emit_bytes(struct code *code, const void *bytes, size_t size)
{
	if (size > code->capacity - code->size) {
		code_fail(code, "its detour would be too large");
		return;
	}
	code_note_state(code);
	memcpy(code->bytes + code->size, bytes, size);
	code->size += size;
}

/* Data among the instructions. Its place is noted, so that a listing does not take it for code. */
static inline void emit_literal(struct code *code, uint64_t value)
{
	if (code->literal_count == DETOUR_LITERALS) {
		code_fail(code, "its detour would be too large");
		return;
	}
	code->literals[code->literal_count++] = code->size;
	emit_bytes(code, &value, sizeof value);
}

static inline bool fits_signed(int64_t value, unsigned bits)
{
	return sign_extend(value, bits) == value;
}
