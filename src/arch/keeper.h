/*
 * A compiler that sees a function's code may have its callers rely on the registers that it leaves alone, and call it
 * on a stack that is not aligned. A keeper stands between such callers and a replacement: it aligns the stack, copies
 * the arguments that lie there, and restores all registers but those that may hold the result.
 *
 * Each back end with ARCH_KEEPS numbers its result registers as bits, in its folder keeper/.
 */
#pragma once

#define KEEPERS_MAX 1024
#define KEEPER_SIZE 16 /* of an entry point, and of struct keeper */
#define KEEPER_STACK_BYTES 8
#define KEEPER_KEPT 12

#ifndef __ASSEMBLER__
#include "arch/arch.h"

struct keeper {
	uintptr_t replacement;
	uint32_t stack_bytes; /* a multiple of 8 */
	uint32_t kept;	      /* the result registers that are restored too */
};

/* The nth entry point obeys the nth struct. */
extern struct keeper keepers[KEEPERS_MAX];
extern char arch_keeper_entries[];

/* What the calling convention says of the result registers. */
struct result_registers {
	uint32_t arguments; /* those that also carry an argument */
	uint32_t firsts;    /* any other holds a part of the result only if the one before it does */
	uint32_t floats;
};

extern const struct result_registers arch_result_registers;

/* Whether this processor has registers that a keeper does not restore. */
bool arch_has_unkept_registers(void);

enum step_flow { STEP_NEXT, STEP_JUMP, STEP_CALL, STEP_RETURN, STEP_JUMP_INDIRECT, STEP_UNKNOWN };

/* What one instruction does. An indirect call, and anything else that may do anything, is STEP_UNKNOWN. */
struct step {
	size_t length;
	enum step_flow flow;
	uintptr_t target;
	uint32_t reads, writes; /* result registers; `writes` has all that it may change */
	uint32_t sets;		/* those that it is there to set */
	uint32_t reserves;	/* bytes of stack; told only where large structs are passed there */
	bool is_idle;		/* a function that only returns may have it */
	bool uses_unkept;	/* it uses registers that a keeper does not restore */
	bool falls_through;	/* the next instruction may follow it */

	/* A constant distance from this DWARF register, or -1. With no size, it may lead to anything from there on. */
	int base;
	int32_t offset, size;
};

/* Needs Capstone. Returns false at the end of the code, or if that cannot be decoded. */
bool arch_read_step(struct code_view code, size_t offset, struct step *step);
#endif
