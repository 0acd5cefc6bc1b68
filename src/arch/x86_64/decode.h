/*
 * The layout of an instruction: its length, operand bytes and effect on control flow. Capstone is too slow to sweep a
 * module with, and lacks newer vector instructions, so it checks this decoder on every instruction that is moved.
 */
#pragma once

#include "arch/arch.h"

#define INSN_MAX 15
#define INT3 0xcc

enum flow {
	FLOW_NEXT,
	FLOW_BRANCH, /* jcc */
	FLOW_LOOP,   /* loop and jrcxz, which have no long form */
	FLOW_XBEGIN,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_JUMP, /* from here on, control does not reach the next instruction */
	FLOW_JUMP_INDIRECT,
	FLOW_RETURN,
	FLOW_STOP, /* ud2, hlt, int3 */
	FLOW_FAR,
};

enum gpr { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, RIP = 16, NO_REGISTER, APX_REGISTER /* any of r16 to r31 */ };

struct insn {
	const uint8_t *bytes;
	uintptr_t address;
	uint8_t length;
	uint8_t flow;
	uint8_t map; /* 0 for one-byte opcodes, 1 after 0f, and so on */
	uint8_t opcode, opcode_at;
	uint8_t modrm_at; /* 0 if there is none */
	uint8_t rex;
	uint8_t immediate_size;
	bool vex, rex2;
	bool high_base; /* a memory operand's base is one of APX's registers */
};

/* A memory operand. The displacement's bytes end where the immediate starts. */
struct memory_operand {
	uint8_t base;
	bool indexed;
	int32_t displacement;
};

/* Returns false if the bytes at `offset` are not a whole instruction. */
bool decode(struct code_view code, size_t offset, struct insn *insn);

/* Skips common instructions that are no indirect jumps, and returns the offset of the first other, or one near the end.
 */
size_t skip_plain(struct code_view code, size_t offset);

/* Returns false if the instruction has no ModRM memory operand. */
bool insn_memory(const struct insn *insn, struct memory_operand *memory);

int64_t insn_immediate(const struct insn *insn);
bool insn_is_nop(const struct insn *insn);
bool insn_is_endbr(const struct insn *insn);

static inline uintptr_t insn_end(const struct insn *insn)
{
	return insn->address + insn->length;
}

static inline uintptr_t insn_target(const struct insn *insn)
{
	return insn_end(insn) + insn_immediate(insn);
}

static inline bool insn_falls_through(const struct insn *insn)
{
	return insn->flow < FLOW_JUMP;
}

static inline bool insn_calls(const struct insn *insn)
{
	return insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT;
}

static inline bool insn_is_syscall(const struct insn *insn)
{
	return insn->map == 1 && !insn->vex && insn->opcode == 0x05;
}

/* The ModRM byte's middle field: a register, or more of the opcode. */
static inline unsigned insn_extension(const struct insn *insn)
{
	return insn->bytes[insn->modrm_at] >> 3 & 7;
}
