/*
 * Copies a brief handler into a spare routine. Taken branches are much of what a hit costs, and this saves two far
 * ones, between the library and the program. The spares lie in the library's text, since unwinders look for tables only
 * in modules.
 */
#include "arch/common/relocate.h"
#include "disassembler.h"

/* In fast.S, and ended by one that stands for nothing. */
extern struct spare {
	hit_routine *stands_for, *routine;
	const uint8_t *gap;  /* in the routine, for the copy */
	uintptr_t handler;   /* 0 until it is taken, which is for good: a thread may be stopped in it for any time */
	uint64_t first_word; /* 0 while the copy must not run */
	size_t gap_size, handler_size;
} spares[];

HOT_OFFSET(spare, handler, SPARE_HANDLER);
HOT_OFFSET(spare, first_word, SPARE_FIRST_WORD);

/* As a bit, for the few registers that matter here. */
static unsigned register_bit(unsigned reg)
{
	switch (reg) {
	case X86_REG_RCX:
	case X86_REG_ECX:
	case X86_REG_CX:
	case X86_REG_CH:
	case X86_REG_CL:
		return 1U << RCX;
	case X86_REG_RSI:
	case X86_REG_ESI:
	case X86_REG_SI:
	case X86_REG_SIL:
		return 1U << RSI;
	case X86_REG_RSP:
		return 1U << RSP;
	default:
		return 0;
	}
}

/* For the instructions that handler_analysis.c allows a light handler. A shift by cl means nothing unless another sets
 * it. */
static unsigned registers_used(const struct insn *insn)
{
	const cs_insn *decoded;
	unsigned used = 0;

	if (insn_is_endbr(insn))
		return 0;
	decoded = disassemble(insn->bytes, insn->length, insn->address);
	if (!decoded || decoded->id == X86_INS_PUSH || decoded->id == X86_INS_POP || decoded->id == X86_INS_LEAVE)
		return ~0U;
	if (decoded->id == X86_INS_RDTSCP)
		return 1U << RCX;
	if (insn_is_syscall(insn))
		return 1U << RCX | 1U << RSI;
	for (size_t i = 0; i < decoded->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &decoded->detail->x86.operands[i];

		if (operand->type == X86_OP_REG)
			used |= register_bit(operand->reg);
		if (operand->type == X86_OP_MEM)
			used |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
	}
	return used;
}

/*
 * Cuts the handler off at its return, if it is brief. The routine's unwind rules hold only while the stack pointer
 * stays. Each instruction is to keep its length, so that the branches hold, and that leaves no room to turn an early
 * return into a jump. A branch that leaves may be a tail call, to a function with probes of its own.
 */
static bool is_brief(struct code_view *handler, unsigned *used)
{
	size_t furthest = 0;
	struct insn insn;

	*used = 0;
	for (size_t at = 0; decode(*handler, at, &insn) && !relocate_refused(&insn); at += insn.length) {
		if (insn.flow == FLOW_RETURN) {
			handler->size = at;
			return furthest <= at && !(*used >> RSP & 1);
		}
		if (insn.flow == FLOW_BRANCH)
			furthest = MAX(furthest, insn_target(&insn) - handler->address);
		else if (insn.flow == FLOW_NEXT)
			*used |= registers_used(&insn);
		else
			return false;
	}
	return false;
}

/* The program's data may be out of the copy's reach, so a register that the handler leaves alone points near it. */
static void copy_handler(struct code *copy, struct code_view handler, unsigned used)
{
	enum gpr base = !(used >> RCX & 1) ? RCX : !(used >> RSI & 1) ? RSI : NO_REGISTER;
	struct insn insn;

	if (base != NO_REGISTER)
		emit_move(copy, base, RDX);
	for (size_t at = 0; decode(handler, at, &insn); at += insn.length)
		emit_copy_based(copy, &insn, base, handler.address);
}

static struct spare *find_spare(hit_routine *routine, uintptr_t handler, size_t size)
{
	for (struct spare *spare = spares; spare->stands_for; spare++)
		if (spare->stands_for == routine && spare->gap_size >= size &&
		    (!spare->handler || spare->handler == handler))
			return spare;
	return NULL;
}

bool arch_inline(hit_routine *routine, struct code_view handler, struct inlining *inlining)
{
	struct code copy = {.bytes = inlining->bytes, .capacity = INLINE_MAX};
	struct spare *spare;
	unsigned used;

	if (!find_spare(routine, handler.address, 0) || handler.size < sizeof spare->first_word ||
	    !is_brief(&handler, &used))
		return false;
	copy_handler(&copy, handler, used);
	spare = copy.error ? NULL : find_spare(routine, handler.address, copy.size);
	if (!spare)
		return false;
	emit_nops(&copy, spare->gap_size - copy.size);
	/* The program may have rewritten the handler since. */
	if (*spare->gap != EMPTY_GAP && memcmp(spare->gap, copy.bytes, copy.size) != 0)
		return false;
	spare->handler = handler.address;
	spare->handler_size = handler.size + 1;
	memcpy(&spare->first_word, handler.bytes, sizeof spare->first_word);
	inlining->routine = spare->routine;
	inlining->copy_at = (uintptr_t)spare->gap;
	inlining->size = copy.size;
	return true;
}

void arch_stop_inlining(uintptr_t address)
{
	for (struct spare *spare = spares; spare->stands_for; spare++)
		if (address - spare->handler < spare->handler_size)
			STORE(spare->first_word, 0);
}
