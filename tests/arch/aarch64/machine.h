/* Runs code from a given state of every register, and records the state that it leaves. */
#pragma once

#define M_NZCV 248
#define M_FPSR 256
#define M_MODE 272
#define M_VECTORS 288

#define MODE_NEON 0
#define MODE_SVE 1
#define MODE_STREAMING 2

#ifndef __ASSEMBLER__
#include "support.h"

struct machine {
	uint64_t x[31]; /* x30 is only recorded */
	uint64_t nzcv, fpsr, fpcr;
	uint64_t mode, sp; /* sp is only recorded, as a change */
	/* 32 vectors of the mode's length; with SVE, then 16 predicates and ffr. */
	_Alignas(16) uint8_t vectors[35 * 256];
};

/* Calls `code`, which must return. */
void machine_run(struct machine *machine, const void *code);

uint64_t random_word(uint64_t *seed);
void machine_randomise(struct machine *machine, int mode, uint64_t *seed);
int widest_mode(void);

/* Fails the test, naming the first register that differs. */
void assert_same_machine(const struct machine *got, const struct machine *expected, const char *what);
#endif
