/*
 * Copies a brief handler into a spare routine. Taken branches are most of what a hit costs, and this saves the two that
 * cost most, between the library and the program. The spares lie in the library's text so that its unwind tables
 * describe them, which no unwinder would look for beside a detour.
 */
#include "arch/common/relocate.h"
#include "disassembler.h"

/* In fast.S, and ended by one that stands for nothing. */
extern struct spare {
	hit_routine *stands_for, *routine;
	const uint8_t *room;
	uintptr_t handler; /* 0 until it is taken, which is for good: a thread may be stopped in it for any time */
	uint64_t first_word;
} spares[];

HOT_OFFSET(spare, handler, SPARE_HANDLER);
HOT_OFFSET(spare, first_word, SPARE_FIRST_WORD);

static bool is_routines_own(unsigned reg)
{
	static const uint16_t own[] = {X86_REG_RSP, X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH};

	for (size_t i = 0; i < COUNT_OF(own); i++)
		if (own[i] == reg)
			return true;
	return false;
}

/* The routine's unwind rules hold only while the stack pointer stays, and it has its own use for rbx. */
static bool disturbs_routine(const struct insn *insn)
{
	const cs_insn *decoded;

	if (insn_is_endbr(insn))
		return false;
	decoded = disassemble(insn->bytes, insn->length, insn->address);
	if (!decoded || decoded->id == X86_INS_PUSH || decoded->id == X86_INS_POP || decoded->id == X86_INS_LEAVE)
		return true;
	for (size_t i = 0; i < decoded->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &decoded->detail->x86.operands[i];

		if (operand->type == X86_OP_REG && is_routines_own(operand->reg))
			return true;
		if (operand->type == X86_OP_MEM &&
		    (is_routines_own(operand->mem.base) || is_routines_own(operand->mem.index)))
			return true;
	}
	return false;
}

/*
 * Each instruction keeps its length, so the branches hold. That leaves no room to turn an early return into a jump. A
 * branch that leaves may be a tail call, to a function with probes of its own.
 */
static bool copy_handler(struct code *room, struct code_view handler)
{
	uintptr_t furthest = 0;
	struct insn insn;

	for (size_t at = 0; decode(handler, at, &insn) && !relocate_refused(&insn); at += insn.length) {
		if (insn.flow == FLOW_RETURN) {
			emit_nops(room, room->capacity - room->size);
			return !room->error && furthest <= insn.address;
		}
		if (insn.flow == FLOW_BRANCH && insn_target(&insn) >= handler.address)
			furthest = MAX(furthest, insn_target(&insn));
		else if (insn.flow != FLOW_NEXT || insn_is_syscall(&insn) || disturbs_routine(&insn))
			return false;
		emit_copy_based(room, &insn, RBX, handler.address);
	}
	return false;
}

bool arch_inline(hit_routine *routine, struct code_view handler, struct inlining *inlining)
{
	struct code room = {.bytes = inlining->bytes, .capacity = HANDLER_ROOM_SIZE};
	struct spare *spare = spares;

	while (spare->routine &&
	       (spare->stands_for != routine || (spare->handler && spare->handler != handler.address)))
		spare++;
	if (!spare->routine || handler.size < sizeof spare->first_word || !copy_handler(&room, handler))
		return false;
	/* The program may have rewritten the handler since. */
	if (*spare->room != EMPTY_ROOM && memcmp(spare->room, room.bytes, room.size) != 0)
		return false;
	spare->handler = handler.address;
	memcpy(&spare->first_word, handler.bytes, sizeof spare->first_word);
	inlining->routine = spare->routine;
	inlining->room = (uintptr_t)spare->room;
	inlining->size = room.size;
	return true;
}
