/*
 * Fits a jump into an instruction that may be one byte long.
 *
 * While threads run, a patch may change only bytes of the instruction that it replaces, since a thread may be stopped
 * at the next. So the jump is a short one to a hop in nearby padding, or a pun: the high bytes of its displacement are
 * the instructions that follow, and a hop is put at the address they spell. If neither works, following instructions
 * are moved to detours of their own in the same way, only to make them spell something else.
 */
#pragma once

#include "opcodes.h"

#define JMP_SIZE 5
#define JMP_NEAR 0xe9
#define PREFIX_CS 0x2e /* means nothing in 64-bit mode, and shifts which bytes are punned */
#define DEPENDS_MAX 15
#define FORMS 6

struct form {
	uint8_t prefixes;
	uint8_t displacement_size;
};

/* The bytes from the site on as they will be, and how many of them the branches so far write and rely on. */
struct draft {
	uint8_t bytes[PLAN_BYTES];
	size_t length, depends;
	uint32_t breakpoints; /* bit n: one may come at byte n, which the branches must survive */
};

extern const struct form jump_forms[FORMS];

static inline struct code_view original_of(const struct plan_input *input)
{
	return (struct code_view){input->original, input->readable, input->address};
}

struct draft draft_of(const struct plan_input *input, uint32_t breakpoints);
struct plan with_draft(struct plan plan, const struct draft *draft);

/* Turns the instruction at `branch` into a jump of this form. A nonzero `salt` asks for some other result. */
bool try_form(const struct plan_input *input, struct draft *draft, struct plan_branch *branch, struct form form,
	      uint32_t salt);
bool hops_collide(const struct plan_input *input, const struct plan *plan, size_t depends);

/* These complete a plan whose first branch has its span: with any form, and after moving following instructions. */
bool try_forms(const struct plan_input *input, struct draft draft, struct plan *plan);
bool try_eviction(const struct plan_input *input, uint32_t breakpoints, struct plan *plan);

/* A thread that sleeps in a moved system call, or is cancelled there, would have no unwind table. */
bool moves_unnoticed(const struct insn *insn);

/* glibc jumps over a lock prefix while there is one thread, so the rest of that instruction is one too. */
bool is_entered_past_prefix(const uint8_t *before, size_t size, const struct insn *insn);
