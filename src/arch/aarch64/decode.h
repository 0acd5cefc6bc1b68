/* Reads A64 instructions by bit mask, so that one from a newer extension is still known not to be pc-relative. */
#pragma once

#include "arch/arch.h"

#define INSN_SIZE 4

/* An operand of 31 is one or the other, by the instruction. In a set of registers it is always sp. */
enum gpr { X0, X1, X2, X16 = 16, X17, X18, X27 = 27, X28, X29, X30, SP, ZR = SP };

#define BIT_OF(reg) (UINT32_C(1) << (reg))

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH, /* conditional */
	FLOW_CALL,
	FLOW_JUMP_INDIRECT,
	FLOW_CALL_INDIRECT,
	FLOW_RETURN,
	FLOW_STOP,    /* it raises a signal */
	FLOW_UNKNOWN, /* in the branch group, but not as we know it */
};

enum hint {
	HINT_NOP = 0,
	HINT_YIELD = 1,
	HINT_XPACLRI = 7,
	HINT_CSDB = 20,
	HINT_PACIASP = 25,
	HINT_PACIBSP = 27,
	HINT_AUTIASP = 29,
	HINT_AUTIBSP = 31,
	HINT_BTI_C = 34,
	HINT_BTI_J = 36,
	HINT_BTI_JC = 38,
	HINT_PACM = 39,
};

#define HINT(number) (UINT32_C(0xd503201f) | (number) << 5)
#define BRK(number) (UINT32_C(0xd4200000) | (number) << 5)
#define OUR_BREAKPOINT BRK(0x70)

/* Ours, a debugger's or the kernel's. Other numbers are a program's own traps. */
static inline bool is_breakpoint(uint32_t word)
{
	return word == OUR_BREAKPOINT || word == BRK(0) || word == BRK(5);
}

/* A load or store at a base register plus a constant. */
struct access {
	int32_t offset; /* from the base as it was before */
	uint8_t base;
	uint8_t size;	 /* of one register */
	uint8_t count;	 /* of registers; 0 if the instruction is no such access */
	uint8_t data[2]; /* ZR for a vector register */
	bool loads;
};

struct insn {
	uintptr_t address;
	uintptr_t target; /* what a pc-relative instruction refers to */
	uint32_t word;
	uint32_t reads, writes; /* general registers; complete only if it is `plain` */
	int32_t sp_change;	/* if it writes sp by adding a constant; else 0 */
	struct access access;
	uint8_t flow;
	uint8_t offset_bits; /* the width of a conditional branch's field, which starts at bit 5 */
	bool plain;	     /* it touches only general registers, NZCV and memory */
};

/* Returns false if the view has no whole instruction at that offset. */
bool decode(struct code_view code, size_t offset, struct insn *insn);

static inline uint32_t insn_bits(const struct insn *insn, unsigned high, unsigned low)
{
	return insn->word >> low & ((UINT32_C(2) << (high - low)) - 1);
}

static inline bool insn_is(const struct insn *insn, uint32_t mask, uint32_t value)
{
	return (insn->word & mask) == value;
}

static inline enum gpr insn_rd(const struct insn *insn)
{
	return insn_bits(insn, 4, 0);
}

static inline enum gpr insn_rn(const struct insn *insn)
{
	return insn_bits(insn, 9, 5);
}

static inline bool insn_calls(const struct insn *insn)
{
	return insn->flow == FLOW_CALL || insn->flow == FLOW_CALL_INDIRECT;
}

static inline bool insn_falls_through(const struct insn *insn)
{
	return insn->flow == FLOW_NEXT || insn->flow == FLOW_BRANCH || insn_calls(insn);
}

/* A direct branch that is no call. */
static inline bool insn_jumps(const struct insn *insn)
{
	return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

/* Of an indirect branch: whether it authenticates its target, and the register that holds that. */
static inline bool insn_authenticates(const struct insn *insn)
{
	return insn_bits(insn, 11, 11);
}

static inline enum gpr insn_branch_register(const struct insn *insn)
{
	return insn->flow == FLOW_RETURN && insn_authenticates(insn) ? X30 : insn_rn(insn);
}

/* adr and adrp */
static inline bool insn_is_address(const struct insn *insn)
{
	return insn_is(insn, 0x1f000000, 0x10000000);
}

static inline bool insn_is_literal(const struct insn *insn)
{
	return insn_is(insn, 0x3b000000, 0x18000000);
}

/* How many bytes a literal load reads: 0 for a prefetch. */
size_t insn_literal_size(const struct insn *insn);

static inline bool insn_is_syscall(const struct insn *insn)
{
	return insn_is(insn, 0xffe0001f, 0xd4000001);
}

static inline bool insn_is_bti(const struct insn *insn)
{
	return insn->word == HINT(HINT_BTI_C) || insn->word == HINT(HINT_BTI_J) || insn->word == HINT(HINT_BTI_JC);
}

static inline bool insn_is_movprfx(const struct insn *insn)
{
	return insn_is(insn, 0xfffffc00, 0x0420bc00) || insn_is(insn, 0xff3ee000, 0x04102000);
}

bool insn_is_load_exclusive(const struct insn *insn);
bool insn_is_store_exclusive(const struct insn *insn);
