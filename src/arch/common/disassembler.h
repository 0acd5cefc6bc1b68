/*
 * Capstone, as a second reader of the instructions that a site moves. Planning and relocation need none of this, so a
 * back end can be linked without the files that include this, and then without Capstone.
 */
#pragma once

#include <capstone.h>

#include "arch/arch.h"

/* What moving an instruction must take into account. */
enum pc_use {
	PC_UNUSED,
	PC_OPERAND,	    /* it computes or accesses `target`, and goes on to the next instruction */
	PC_DIRECT_BRANCH,   /* it may jump to or call `target` */
	PC_INDIRECT_BRANCH, /* it may jump, call or return; `target` is the pc-relative pointer that it reads, or 0 */
};

/* What one reader makes of an instruction. */
struct reading {
	size_t length;
	enum pc_use use;
	uintptr_t target;
};

/* Capstone's first instruction, valid until the next call; NULL if it knows none there, or cannot start. */
const cs_insn *disassemble(const uint8_t *bytes, size_t size, uintptr_t address);

/* Returns NULL if the two agree, or else how they differ. */
const char *compare_readings(struct reading ours, struct reading capstones);

/* Opens Capstone if it is not open yet, and returns whether it is. */
bool disassembler_ready(void);

/* As disassemble(), but with its text in the syntax that people read. */
const cs_insn *disassemble_for_text(struct code_view code);

/* Writes a `.byte` directive with all of these bytes. Returns their number. */
size_t format_bytes(const uint8_t *bytes, size_t count, char *text, size_t size);
