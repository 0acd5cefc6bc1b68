#include "emit.h"

#define ONLY_CR0 (1U << 20 | 0x80 << 12) /* for mfocrf and mtocrf */
#define PREFIXED_BLOCK 64		 /* no prefixed instruction may cross such a boundary */

bool code_reaches(uintptr_t from, uintptr_t target)
{
	return fits_signed((int64_t)(target - from), 26);
}

static void emit_word(struct code *code, uint32_t word)
{
	emit_bytes(code, &word, sizeof word);
}

static void emit_d(struct code *code, enum opcode opcode, unsigned rt, unsigned ra, uint16_t immediate)
{
	emit_word(code, (uint32_t)opcode << 26 | rt << 21 | ra << 16 | immediate);
}

static void emit_x(struct code *code, enum opcode opcode, unsigned rt, unsigned ra, unsigned rb, unsigned extended,
		   bool last_bit)
{
	emit_d(code, opcode, rt, ra, rb << 11 | extended << 1 | last_bit);
}

static void emit_prefixed(struct code *code, const struct insn *insn)
{
	uint32_t prefix = insn->prefix, word = insn->word;

	if (code_here(code) % PREFIXED_BLOCK == PREFIXED_BLOCK - 4)
		emit_word(code, WORD_NOP);
	if (insn_is_relative(insn)) {
		int64_t displacement = (int64_t)(insn_target(insn) - code_here(code));

		if (!fits_signed(displacement, 34))
			code_fail(code, "what it refers to is out of its detour's reach");
		prefix = (prefix & ~0x3ffffU) | (displacement >> 16 & 0x3ffff);
		word = (word & ~0xffffU) | (uint16_t)displacement;
	}
	emit_word(code, prefix);
	emit_word(code, word);
}

void emit_copy(struct code *code, const struct insn *insn)
{
	if (insn->prefix)
		emit_prefixed(code, insn);
	else if (insn_is_addpcis(insn))
		emit_constant(code, insn_rt(insn), insn_target(insn));
	else if (insn->word != WORD_NOP)
		emit_word(code, insn->word);
}

size_t emit_forward(struct code *code, unsigned condition)
{
	size_t branch = code->size;

	emit_bc(code, condition, code_here(code));
	return branch;
}

void emit_label(struct code *code, size_t branch)
{
	struct code there = {code->bytes, branch, code->size};

	emit_word(&there, word_at((struct code_view){code->bytes, code->size}, branch) | (code->size - branch));
	code_follow(code, branch);
}

void emit_b(struct code *code, uintptr_t target)
{
	if (!code_reaches(code_here(code), target))
		code_fail(code, "a branch of its detour is out of reach");
	emit_word(code, (uint32_t)OP_B << 26 | ((target - code_here(code)) & 0x3fffffc));
}

void emit_bc(struct code *code, unsigned condition, uintptr_t target)
{
	emit_d(code, OP_BC, condition >> 5, condition & 31, target - code_here(code));
}

void emit_branch_to(struct code *code, enum spr spr)
{
	emit_x(code, OP_XL, BO_ALWAYS, 0, 0, spr == SPR_LR ? XL_BCLR : spr == SPR_CTR ? XL_BCCTR : XL_BCTAR, false);
}

void emit_bctrl(struct code *code)
{
	emit_word(code, WORD_BCTRL);
}

void emit_trap(struct code *code)
{
	emit_word(code, WORD_TRAP);
}

void emit_addi(struct code *code, enum gpr to, enum gpr from, int16_t value)
{
	emit_d(code, OP_ADDI, to, from, value);
}

static void emit_addis(struct code *code, enum gpr to, enum gpr from, int16_t value)
{
	emit_d(code, OP_ADDIS, to, from, value);
}

/* What is left for addis once the low half is added with its sign. */
static int16_t high_adjusted(int32_t value)
{
	return (int16_t)(((int64_t)value + 0x8000) >> 16);
}

void emit_add(struct code *code, enum gpr reg, int32_t value)
{
	if (high_adjusted(value))
		emit_addis(code, reg, reg, high_adjusted(value));
	if ((int16_t)value)
		emit_addi(code, reg, reg, (int16_t)value);
}

/* Rotates left, and then clears some low bits. */
static void emit_rldicr(struct code *code, enum gpr reg, unsigned by, unsigned cleared)
{
	unsigned end = 63 - cleared;

	emit_d(code, OP_ROTATE, reg, reg, by % 32 << 11 | end % 32 << 6 | end / 32 << 5 | 1 << 2 | by / 32 << 1);
}

void emit_align(struct code *code, enum gpr reg)
{
	emit_rldicr(code, reg, 0, 2);
}

static void emit_or(struct code *code, enum opcode opcode, enum gpr reg, uint16_t half)
{
	if (half)
		emit_d(code, opcode, reg, reg, half);
}

void emit_constant(struct code *code, enum gpr reg, uint64_t value)
{
	unsigned shift = fits_signed((int64_t)value, 32) ? 0 : fits_signed((int64_t)value, 48) ? 16 : 32;
	int64_t top = (int64_t)value >> shift;

	emit_addis(code, reg, R0, (int16_t)(top >> 16));
	emit_or(code, OP_ORI, reg, top);
	if (!shift)
		return;
	emit_rldicr(code, reg, shift, shift);
	emit_or(code, OP_ORIS, reg, shift == 32 ? value >> 16 : 0);
	emit_or(code, OP_ORI, reg, value);
}

void emit_compare_zero(struct code *code, enum gpr reg)
{
	emit_d(code, OP_CMPI, 1, reg, 0);
}

void emit_ld(struct code *code, enum gpr reg, enum gpr base, int32_t offset)
{
	if (high_adjusted(offset)) {
		emit_addis(code, reg, base, high_adjusted(offset));
		base = reg;
	}
	emit_d(code, OP_LD, reg, base, offset);
}

void emit_ldu(struct code *code, enum gpr reg, enum gpr base, int16_t offset)
{
	emit_d(code, OP_LD, reg, base, offset | 1);
}

void emit_std(struct code *code, enum gpr reg, enum gpr base, int16_t offset)
{
	emit_d(code, OP_STD, reg, base, offset);
}

void emit_stdu(struct code *code, enum gpr reg, enum gpr base, int16_t offset)
{
	emit_d(code, OP_STD, reg, base, offset | 1);
}

void emit_ldarx(struct code *code, enum gpr reg, enum gpr address)
{
	emit_x(code, OP_X, reg, 0, address, X_LDARX, false);
}

void emit_stdcx(struct code *code, enum gpr reg, enum gpr address)
{
	emit_x(code, OP_X, reg, 0, address, X_STDCX, true);
}

void emit_mfspr(struct code *code, enum gpr reg, enum spr spr)
{
	emit_x(code, OP_X, reg, spr % 32, spr / 32, X_MFSPR, false);
}

void emit_mtspr(struct code *code, enum spr spr, enum gpr reg)
{
	emit_x(code, OP_X, reg, spr % 32, spr / 32, X_MTSPR, false);
}

void emit_from_cr0(struct code *code, enum gpr reg)
{
	emit_word(code, (uint32_t)OP_X << 26 | reg << 21 | ONLY_CR0 | X_MFCR << 1);
}

void emit_to_cr0(struct code *code, enum gpr reg)
{
	emit_word(code, (uint32_t)OP_X << 26 | reg << 21 | ONLY_CR0 | X_MTCRF << 1);
}

void emit_push_frame(struct code *code)
{
	emit_stdu(code, SP, SP, -F_TOP);
	code_moved_sp(code, -F_TOP);
	emit_std(code, R12, SP, F_R12);
	code_saved(code, R12 - R11, F_R12);
}

void emit_save_r11(struct code *code)
{
	emit_std(code, R11, SP, F_R11);
	code_saved(code, 0, F_R11);
}

void emit_pop_frame(struct code *code)
{
	emit_ld(code, R12, SP, F_R12);
	emit_addi(code, SP, SP, F_TOP);
	code_moved_sp(code, F_TOP);
}

void emit_save_ctr(struct code *code)
{
	emit_mfspr(code, R12, SPR_CTR);
	emit_std(code, R12, SP, F_CTR);
}

void emit_resume(struct code *code)
{
	code->state = (struct detour_row){.pc = code->state.pc, .depth = F_TOP, .saved[R12 - R11] = F_TOP - F_R12};
	emit_ld(code, R12, SP, F_CTR);
	emit_mtspr(code, SPR_CTR, R12);
	emit_pop_frame(code);
}

void emit_jump_anywhere(struct code *code, uintptr_t target)
{
	emit_constant(code, R12, target);
	emit_mtspr(code, SPR_CTR, R12);
	emit_branch_to(code, SPR_CTR);
}
