/* Names for the encodings that are looked for in decoded instructions. */
#pragma once

#include "decode.h"

enum opcode_map { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A, MAP_APX, MAP_FP16, MAP_FP16_38, MAP_MSR };

enum prefix {
	PREFIX_EVEX = 0x62,
	PREFIX_FS = 0x64,
	PREFIX_GS = 0x65,
	PREFIX_OPERAND_SIZE = 0x66,
	PREFIX_ADDRESS_SIZE = 0x67,
	PREFIX_VEX3 = 0xc4,
	PREFIX_VEX2 = 0xc5,
	PREFIX_LOCK = 0xf0,
	PREFIX_REPNE = 0xf2,
	PREFIX_REP = 0xf3,
};

enum { REX_BIT_B = 1, REX_BIT_R = 4, REX2_APX_BASE = 0x10 };

/* In the first byte after the EVEX prefix, and then in the second. */
enum { EVEX_APX_BASE = 0x08 };
enum { EVEX_NO_APX_INDEX = 0x04, EVEX_SIZE_BITS = 0x83, EVEX_SIZE_16 = 0x01 };

/* The low bits of some opcodes hold a register or a condition. */
enum { REGISTER_BITS = 7, CONDITION_BITS = 15 };

enum one_byte_opcode {
	OP_ADD_BYTE = 0x00,
	OP_PUSH = 0x50,
	OP_POP = 0x58,
	OP_MOVSXD = 0x63,
	OP_PUSH_IMM = 0x68,
	OP_PUSH_IMM8 = 0x6a,
	OP_JCC_SHORT = 0x70,
	OP_ALU_BYTE_IMM = 0x80,
	OP_ALU_IMM = 0x81,
	OP_ALU_IMM8 = 0x83,
	OP_TEST_BYTE = 0x84,
	OP_TEST = 0x85,
	OP_MOV_STORE_BYTE = 0x88,
	OP_MOV_STORE = 0x89,
	OP_MOV_LOAD_BYTE = 0x8a,
	OP_MOV_LOAD = 0x8b,
	OP_LEA = 0x8d,
	OP_POP_RM = 0x8f,
	OP_JMPABS = 0xa1, /* after REX2 */
	OP_TEST_AL = 0xa8,
	OP_TEST_EAX = 0xa9,
	OP_MOV_BYTE_IMM = 0xb0,
	OP_MOV_IMM = 0xb8,
	OP_MOV_RM_BYTE_IMM = 0xc6,
	OP_MOV_RM_IMM = 0xc7,
	OP_LEAVE = 0xc9,
	OP_GROUP3_BYTE = 0xf6,
	OP_GROUP3 = 0xf7,
	OP_GROUP5 = 0xff,
};

enum opcode_after_0f {
	OP_0F_3DNOW = 0x0f,
	OP_0F_MOVUPS_LOAD = 0x10,
	OP_0F_MOVUPS_STORE = 0x11,
	OP_0F_MOVAPS_LOAD = 0x28,
	OP_0F_MOVAPS_STORE = 0x29,
	OP_0F_CMOVCC = 0x40,
	OP_0F_XORPS = 0x57,
	OP_0F_MOVD_LOAD = 0x6e,
	OP_0F_MOVDQ_LOAD = 0x6f,
	OP_0F_MOVD_STORE = 0x7e,
	OP_0F_MOVDQ_STORE = 0x7f,
	OP_0F_SETCC = 0x90,
	OP_0F_MOVZX_BYTE = 0xb6,
	OP_0F_MOVZX_WORD = 0xb7,
	OP_0F_UD1 = 0xb9,
	OP_0F_MOVSX_BYTE = 0xbe,
	OP_0F_MOVSX_WORD = 0xbf,
	OP_0F_MOVQ_STORE = 0xd6,
	OP_0F_PXOR = 0xef,
	OP_0F_UD0 = 0xff,
};

/* Values of insn_extension(). */
enum alu_operation { ALU_ADD, ALU_OR, ALU_ADC, ALU_SBB, ALU_AND, ALU_SUB, ALU_XOR, ALU_CMP, ALU_OPERATIONS };
enum { GROUP3_TEST = 0, GROUP3_NEG = 3, GROUP5_PUSH = 6, GROUP11_MOV = 0 };

/* The one-byte map starts with a row of opcodes for each operation, of which the first six are its forms. */
enum { ALU_ROW = 8, ALU_FORMS = 6 };

static inline bool insn_is_alu(const struct insn *insn)
{
	return insn->map == MAP_ONE_BYTE && insn->opcode / ALU_ROW < ALU_OPERATIONS &&
	       insn->opcode % ALU_ROW < ALU_FORMS;
}

static inline bool insn_is(const struct insn *insn, enum one_byte_opcode opcode)
{
	return insn->map == MAP_ONE_BYTE && insn->opcode == opcode;
}

static inline bool insn_is_with_register(const struct insn *insn, enum one_byte_opcode opcode)
{
	return insn->map == MAP_ONE_BYTE && (insn->opcode & ~REGISTER_BITS) == opcode;
}

static inline unsigned insn_condition(const struct insn *insn)
{
	return insn->opcode & CONDITION_BITS;
}

/* The ModRM byte's last field, and whether that is a register rather than the start of a memory operand. */
static inline unsigned insn_rm(const struct insn *insn)
{
	return insn->bytes[insn->modrm_at] & REGISTER_BITS;
}

static inline bool insn_rm_is_register(const struct insn *insn)
{
	enum { MODE_SHIFT = 6, MODE_REGISTER = 3 };

	return insn->modrm_at && insn->bytes[insn->modrm_at] >> MODE_SHIFT == MODE_REGISTER;
}
