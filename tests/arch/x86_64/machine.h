/* Runs code from a given state of the whole processor, and keeps the state that it leaves. */
#pragma once

#define M_FLAGS 128
#define M_MXCSR 136
#define M_X87 144
#define M_MASKS 256
#define M_VECTORS 320

#ifndef __ASSEMBLER__
#include "support.h"

enum { M_RAX, M_RCX, M_RDX, M_RBX, M_RSP, M_RBP, M_RSI, M_RDI };

#define ARITHMETIC_FLAGS 0x8d5
#define DIRECTION_FLAG 0x400

struct machine {
	uint64_t integers[16]; /* in the order of their encoding; rsp is only stored */
	uint64_t flags;
	uint64_t mxcsr;
	uint8_t x87[112]; /* as fnsave writes it */
	uint64_t masks[8];
	uint8_t vectors[32][64];
};

/* Calls `code` on a stack that is the same each time. */
void machine_run(const void *code, const struct machine *before, struct machine *after);

/* Random registers and arithmetic flags, with zeros past `vector_bytes` of each vector and values on the x87 stack. */
void machine_randomize(struct machine *machine, size_t vector_bytes, int x87_values);

void assert_same_machine(const struct machine *expected, const struct machine *got, const char *what);

/* The same sequence in every run, unless TEST_SEED is set. */
uint64_t random_word(void);
size_t random_below(size_t limit);

extern size_t machine_vector_bytes;
#endif
