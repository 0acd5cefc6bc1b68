/*
 * An instruction's length, its effect on control flow, and the integer registers that it uses. All of it comes from
 * bit masks, so it serves for instructions that Capstone lacks too. disassembler.c holds the two against each other.
 */
#pragma once

#include "arch/arch.h"

#define WORD_NOP 0x60000000
#define WORD_TRAP 0x7fe00008
#define WORD_DEBUGGER_TRAP 0x7d821008 /* twge r2,r2, which gdb uses */
#define PREFIX_RELATIVE (1U << 20)

enum gpr { R0, SP, TOC, R3, R11 = 11, R12, R13 };
enum spr { SPR_XER = 1, SPR_LR = 8, SPR_CTR = 9, SPR_TIME_BASE = 268, SPR_TAR = 815 };

#define GPR(n) (UINT32_C(1) << (n))

enum opcode {
	OP_PREFIX = 1,
	OP_CMPI = 11,
	OP_ADDI = 14,
	OP_ADDIS,
	OP_BC,
	OP_SC,
	OP_B,
	OP_XL,
	OP_ORI = 24,
	OP_ORIS,
	OP_ROTATE = 30,
	OP_X,
	OP_LWZ, /* the first of the loads and stores with a displacement */
	OP_LFD = 50,
	OP_LD = 58,
	OP_STD = 62,
};

/* Extended opcodes, of OP_XL and then of OP_X. */
enum { XL_BCLR = 16, XL_BCCTR = 528, XL_BCTAR = 560 };
enum { X_MFCR = 19, X_LDARX = 84, X_MTCRF = 144, X_STDCX = 214, X_MFSPR = 339, X_OR = 444, X_MTSPR = 467 };

/* The bits of a branch's BO field. */
enum { BO_KEEPS_CTR = 4, BO_IF_SET = 8, BO_ANY_CR = 16, BO_ALWAYS = BO_ANY_CR | BO_KEEPS_CTR };

enum flow {
	FLOW_NEXT,
	FLOW_DIRECT,   /* b and bc */
	FLOW_INDIRECT, /* bclr, bcctr and bctar */
	FLOW_STOP,     /* an unconditional trap, or no instruction at all */
};

/* What an instruction touches besides memory, CR, LR, CTR and the integer registers that it names. */
enum touch { TOUCH_NOTHING, TOUCH_XER, TOUCH_MORE };

struct insn {
	uintptr_t address;
	uint32_t prefix;	/* or 0 */
	uint32_t word;		/* after the prefix */
	uint32_t reads, writes; /* of GPR(); they may lack registers if it touches more */
	uint8_t length;
	uint8_t flow;
	uint8_t touch;
	bool stores;
};

/* Returns false if the bytes at `offset` are not a whole instruction. */
bool decode(struct code_view code, size_t offset, struct insn *insn);

/* The word at `offset`, or 0 if there is none. */
uint32_t word_at(struct code_view code, size_t offset);

/* Of a direct branch, of addpcis, or of a pc-relative prefixed instruction. */
uintptr_t insn_target(const struct insn *insn);

/* The register that an indirect branch goes to, or that mfspr or mtspr names. */
enum spr insn_spr(const struct insn *insn);

bool insn_reserves(const struct insn *insn);
bool insn_needs_reservation(const struct insn *insn);

static inline unsigned insn_opcode(const struct insn *insn)
{
	return insn->prefix ? OP_PREFIX : insn->word >> 26;
}

static inline bool insn_is(const struct insn *insn, enum opcode opcode, unsigned extended)
{
	return insn_opcode(insn) == opcode && (insn->word >> 1 & 0x3ff) == extended;
}

/* The three register fields. The first is also RS and a branch's BO, and the second its BI. */
static inline unsigned insn_rt(const struct insn *insn)
{
	return insn->word >> 21 & 31;
}

static inline unsigned insn_ra(const struct insn *insn)
{
	return insn->word >> 16 & 31;
}

static inline unsigned insn_rb(const struct insn *insn)
{
	return insn->word >> 11 & 31;
}

static inline uintptr_t insn_end(const struct insn *insn)
{
	return insn->address + insn->length;
}

static inline bool insn_branches(const struct insn *insn)
{
	return insn->flow == FLOW_DIRECT || insn->flow == FLOW_INDIRECT;
}

static inline bool insn_is_conditional(const struct insn *insn)
{
	return insn_branches(insn) && insn_opcode(insn) != OP_B && (insn_rt(insn) & BO_ALWAYS) != BO_ALWAYS;
}

/* Whether it sets LR, which a branch does even when it is not taken. */
static inline bool insn_links(const struct insn *insn)
{
	return insn_branches(insn) && insn->word & 1;
}

/* `bcl 20,31` and a link to the next instruction are only ways to read the pc. */
static inline bool insn_calls(const struct insn *insn)
{
	return insn_links(insn) && !(insn->flow == FLOW_DIRECT && insn_target(insn) == insn_end(insn)) &&
	       !(insn_opcode(insn) == OP_BC && !insn_is_conditional(insn) && insn_ra(insn) == 31);
}

static inline bool insn_falls_through(const struct insn *insn)
{
	return insn->flow == FLOW_NEXT || insn_is_conditional(insn) || insn_calls(insn);
}

static inline bool insn_is_addpcis(const struct insn *insn)
{
	return insn_opcode(insn) == OP_XL && (insn->word >> 1 & 31) == 2;
}

/* Only the two kinds of prefix for loads and stores have the R bit. */
static inline bool insn_is_relative(const struct insn *insn)
{
	return (insn->prefix & 0xfd900000) == ((uint32_t)OP_PREFIX << 26 | PREFIX_RELATIVE);
}
