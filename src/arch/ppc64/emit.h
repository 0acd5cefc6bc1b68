/* Writes Power instructions. All opcodes that we make are here. */
#pragma once

#include "arch/common/code.h"
#include "decode.h"

/* A branch's BO and BI fields. */
#define CONDITION(bo, bi) ((bo) << 5 | (bi))
#define CR0_EQUAL 2
#define IF_EQUAL CONDITION(BO_KEEPS_CTR | BO_IF_SET, CR0_EQUAL)
#define IF_UNEQUAL CONDITION(BO_KEEPS_CTR, CR0_EQUAL)

bool code_reaches(uintptr_t from, uintptr_t target);

/* Copies an instruction that is no branch, so that it refers to what it did in place. */
void emit_copy(struct code *code, const struct insn *insn);

/* A conditional forward branch, and the place where it lands. */
size_t emit_forward(struct code *code, unsigned condition);
void emit_label(struct code *code, size_t branch);

void emit_b(struct code *code, uintptr_t target);
void emit_bc(struct code *code, unsigned condition, uintptr_t target);
void emit_branch_to(struct code *code, enum spr spr);
void emit_bctrl(struct code *code);
void emit_trap(struct code *code);

void emit_addi(struct code *code, enum gpr to, enum gpr from, int16_t value);
void emit_constant(struct code *code, enum gpr reg, uint64_t value); /* changes nothing else */
void emit_align(struct code *code, enum gpr reg);		     /* down to a word, as a branch does */
void emit_compare_zero(struct code *code, enum gpr reg);
void emit_ld(struct code *code, enum gpr reg, enum gpr base, int32_t offset);
void emit_ldu(struct code *code, enum gpr reg, enum gpr base, int16_t offset);
void emit_std(struct code *code, enum gpr reg, enum gpr base, int16_t offset);
void emit_stdu(struct code *code, enum gpr reg, enum gpr base, int16_t offset);
void emit_ldarx(struct code *code, enum gpr reg, enum gpr address);
void emit_stdcx(struct code *code, enum gpr reg, enum gpr address);
void emit_mfspr(struct code *code, enum gpr reg, enum spr spr);
void emit_mtspr(struct code *code, enum spr spr, enum gpr reg);
void emit_from_cr0(struct code *code, enum gpr reg);
void emit_to_cr0(struct code *code, enum gpr reg);

/* Adds a 32-bit value in as few instructions as it takes. */
void emit_add(struct code *code, enum gpr reg, int32_t value);

/* Pushes a hit's frame, with r12 saved in it, and pops it again. */
void emit_push_frame(struct code *code);
void emit_pop_frame(struct code *code);

void emit_save_r11(struct code *code);

/* Saves CTR in the frame, through r12. */
void emit_save_ctr(struct code *code);

/* What frame.h calls a `resume`. */
void emit_resume(struct code *code);

/* Through CTR and r12. */
void emit_jump_anywhere(struct code *code, uintptr_t target);
