/* Writes A64 instructions. All opcodes that we make are here, and none of them changes NZCV. */
#pragma once

#include "arch/common/code.h"
#include "decode.h"

bool code_reaches(const struct code *code, uintptr_t target); /* with a `b` */

void emit_word(struct code *code, uint32_t word);

/* Instructions that refer to a place a little way ahead, and that place. */
size_t emit_cbz(struct code *code, enum gpr reg);
size_t emit_cbnz(struct code *code, enum gpr reg);
size_t emit_adr(struct code *code, enum gpr reg);
size_t emit_load_literal(struct code *code, enum gpr reg);
size_t emit_same_condition(struct code *code, const struct insn *branch);
void emit_label(struct code *code, size_t reference);

void emit_b(struct code *code, uintptr_t target);
void emit_br(struct code *code, enum gpr reg);
void emit_blr(struct code *code, enum gpr reg);
void emit_ret(struct code *code, enum gpr reg);
void emit_without_link(struct code *code, const struct insn *call); /* blr as br, blraa as braa */

void emit_mov(struct code *code, enum gpr to, enum gpr from);
void emit_constant(struct code *code, enum gpr reg, uint64_t value);
void emit_address(struct code *code, enum gpr reg, uintptr_t target); /* at any distance */
void emit_add(struct code *code, enum gpr reg, uint32_t amount);      /* less than 1 << 24 */
void emit_subtract(struct code *code, enum gpr reg, uint32_t amount); /* the same */
void emit_load(struct code *code, enum gpr reg, enum gpr base, uint32_t offset);
void emit_load_indexed(struct code *code, enum gpr reg, enum gpr base, enum gpr index);
void emit_store(struct code *code, enum gpr reg, enum gpr base, uint32_t offset);
void emit_store_below(struct code *code, enum gpr reg, enum gpr base, uint32_t distance); /* up to 256 */
void emit_same_load(struct code *code, const struct insn *literal, enum gpr base);
void emit_thread_pointer(struct code *code, enum gpr reg);
void emit_strip(struct code *code, enum gpr reg);
void emit_vector_move(struct code *code, const struct insn *movprfx);

/* Move sp by `size`, and keep x0 and x1 at the lower end. */
void emit_push(struct code *code, int size);
void emit_pop(struct code *code, int size);

/* Add to the word at `address` in one step, with LSE or with a loop that needs two more registers. */
void emit_stadd(struct code *code, enum gpr amount, enum gpr address);
void emit_increment_exclusive(struct code *code, enum gpr address, enum gpr value, enum gpr status);

/* Waits until the word at `address` is not 0, and makes it 0. */
void emit_take_exclusive(struct code *code, enum gpr address, enum gpr scratch);
