/* Writes x86_64 instructions. Apart from the planner's punned branches, all opcodes that we make are here. */
#pragma once

#include "arch/common/code.h"
#include "decode.h"

enum short_branch { JE = 0x74, JNE = 0x75, JMP_SHORT = 0xeb };

/* A short forward branch, and the place where it lands. */
size_t emit_forward(struct code *code, uint8_t opcode);
void emit_label(struct code *code, size_t branch);

void emit_jmp(struct code *code, uintptr_t target);
void emit_jmp_anywhere(struct code *code, uintptr_t target);
void emit_jcc(struct code *code, unsigned condition, uintptr_t target);
void emit_xbegin(struct code *code, uintptr_t target);
void emit_jmp_memory(struct code *code, enum gpr base, int32_t offset);

/* These two go through memory as well, to code that needs no landing pad. */
void emit_jmp_untracked(struct code *code, enum gpr base, int32_t offset);
void emit_call_untracked(struct code *code, enum gpr base, int32_t offset);

void emit_push_memory(struct code *code, enum gpr base, int32_t offset);
void emit_push(struct code *code, enum gpr reg);
void emit_pop(struct code *code, enum gpr reg);
void emit_move_sp(struct code *code, int32_t by); /* leaves the flags alone */
void emit_add(struct code *code, enum gpr reg, int8_t value);
void emit_subtract(struct code *code, enum gpr reg, int8_t value);
void emit_move(struct code *code, enum gpr to, enum gpr from);
void emit_movabs(struct code *code, enum gpr reg, uint64_t value);
void emit_address(struct code *code, enum gpr reg, uintptr_t address); /* at any distance */
void emit_load(struct code *code, enum gpr reg, enum gpr base, int32_t offset);
void emit_load_tls(struct code *code, enum gpr reg, int32_t offset);
void emit_store_constant(struct code *code, enum gpr base, int32_t offset, uint64_t value);
void emit_compare_zero(struct code *code, enum gpr base, int32_t offset);
void emit_test(struct code *code, enum gpr reg);
void emit_increment(struct code *code, enum gpr base, int32_t offset);
void emit_flags_to_ax(struct code *code);
void emit_flags_from_ax(struct code *code);
void emit_endbr(struct code *code);
void emit_nops(struct code *code, size_t size);

/* Copies an instruction at the same length, so that its memory operand means what it did in place. */
void emit_copy(struct code *code, const struct insn *insn);

/* The same, for a copy at any distance that runs with `address` in `base`, if that is a register. */
void emit_copy_based(struct code *code, const struct insn *insn, enum gpr base, uintptr_t address);

/* Pushes the target of an indirect jump or call, now that rsp is `lowered` bytes below where that ran. */
void emit_push_target(struct code *code, const struct insn *insn, int32_t lowered);
