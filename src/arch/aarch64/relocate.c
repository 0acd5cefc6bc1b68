#include "arch/common/relocate.h"

/* In hit.S. They are entered like hot_site.enter, with more of the frame set. */
void after_general(void), far_general(void);

struct move {
	struct code *code;
	const struct hot_site *after; /* the site, if handlers run after the instruction */
	struct insn insn;
};

/* FEAT_PAuth_LR mixes the address of the signing instruction into the signature. */
static bool signs_with_pc(const struct insn *insn)
{
	return insn->word == HINT(HINT_PACM) || insn_is(insn, 0xffffdbff, 0xdac183fe) ||
	       insn_is(insn, 0xffc0001f, 0xf380001f);
}

const char *relocate_refused(const struct insn *insn)
{
	if (is_breakpoint(insn->word))
		return "a breakpoint is there, perhaps a debugger's";
	if (insn->flow == FLOW_UNKNOWN)
		return "it is a kind of branch that is not known";
	if (insn_is_store_exclusive(insn))
		return "it ends an exclusive sequence, which a hit would make fail for ever";
	if (insn_is(insn, 0x3b200c00, 0x19000400))
		return "it is one of three memory copy or set instructions that must stay together";
	if (insn_is_movprfx(insn) && !insn_bits(insn, 21, 21))
		return "it is a predicated movprfx, which must stay with the next instruction";
	if (signs_with_pc(insn))
		return "it signs or authenticates with its own address";
	if (insn->flow == FLOW_CALL_INDIRECT && insn_authenticates(insn) && insn->reads & BIT_OF(X30))
		return "it is an authenticated call that reads x30";
	if (insn_calls(insn) && must_suit_shadow_stack())
		return "a moved call would not match the guarded control stack";
	return NULL;
}

/*
 * With the frame made and the next pc in x0. An unwinder needs the rules of the next instruction if this one may have
 * moved the stack pointer, and a branch's own are still right.
 */
static void emit_place(const struct move *move)
{
	emit_store(move->code, X0, SP, F_PC);
	if (move->insn.flow != FLOW_NEXT)
		emit_address(move->code, X0, move->insn.address);
	emit_store(move->code, X0, SP, F_ORIGIN);
}

static void emit_routine(struct code *code, void (*routine)(void))
{
	emit_address(code, X0, (uintptr_t)routine);
	emit_br(code, X0);
}

/* Runs the after-handlers, and goes on here with the frame popped. */
static void emit_after(const struct move *move, enum gpr via)
{
	struct code *code = move->code;
	size_t resume;

	emit_place(move);
	emit_constant(code, X0, via);
	emit_store(code, X0, SP, F_VIA);
	resume = emit_adr(code, X0);
	emit_store(code, X0, SP, F_RESUME);
	emit_address(code, X1, (uintptr_t)move->after);
	emit_routine(code, after_general);
	emit_label(code, resume);
	emit_pop(code, F_SIZE);
}

static void report_arrival(const struct move *move, uintptr_t target)
{
	if (!move->after)
		return;
	emit_push(move->code, F_SIZE);
	emit_address(move->code, X0, target);
	emit_after(move, ZR);
}

static void report_arrival_via(const struct move *move, enum gpr reg)
{
	if (!move->after)
		return;
	emit_push(move->code, F_SIZE);
	emit_mov(move->code, X0, reg);
	if (insn_authenticates(&move->insn))
		emit_strip(move->code, X0);
	emit_after(move, reg);
}

/* No register is free for a jump that is out of range, so that goes the slow way. */
static void leave_to(const struct move *move, uintptr_t target)
{
	report_arrival(move, target);
	if (code_reaches(move->code, target)) {
		emit_b(move->code, target);
		return;
	}
	if (must_suit_shadow_stack())
		code_fail(move->code, "a branch that is out of range would not match the guarded control stack");
	emit_push(move->code, F_SIZE);
	emit_address(move->code, X0, target);
	emit_place(move);
	emit_routine(move->code, far_general);
}

/*
 * A call leaves its original return address, which is what unwinders and the callee must find. If the target is out of
 * range or in x30, it goes through x16 as a linker's veneer would; by `ret` where there may be no landing pad.
 */
static void relocate_call(const struct move *move)
{
	const struct insn *insn = &move->insn;
	struct code *code = move->code;
	bool through_x30 = insn->flow == FLOW_CALL_INDIRECT && insn_rn(insn) == X30;

	if (through_x30)
		emit_mov(code, X16, X30);
	emit_address(code, X30, insn->address + INSN_SIZE);
	if (through_x30) {
		report_arrival_via(move, X16);
		emit_br(code, X16);
	} else if (insn->flow == FLOW_CALL_INDIRECT) {
		report_arrival_via(move, insn_rn(insn));
		emit_without_link(code, insn);
	} else {
		report_arrival(move, insn->target);
		if (code_reaches(code, insn->target)) {
			emit_b(code, insn->target);
			return;
		}
		emit_address(code, X16, insn->target);
		emit_ret(code, X16);
	}
}

/* The literal is read from where it lies, since it may change. A prefetch is dropped. */
static void relocate_literal(struct code *code, const struct insn *insn)
{
	if (!insn_literal_size(insn))
		return;
	if (insn->writes) {
		emit_address(code, insn_rd(insn), insn->target);
		emit_same_load(code, insn, insn_rd(insn));
		return;
	}
	emit_push(code, 16);
	emit_address(code, X0, insn->target);
	emit_same_load(code, insn, X0);
	emit_pop(code, 16);
}

static void relocate_straight(struct code *code, const struct insn *insn)
{
	if (insn_is_literal(insn)) {
		relocate_literal(code, insn);
	} else if (insn_is_address(insn)) {
		if (insn->writes)
			emit_address(code, insn_rd(insn), insn->target);
	} else if (insn_is_movprfx(insn)) {
		emit_vector_move(code, insn);
	} else if (insn->word != HINT(HINT_NOP)) {
		emit_word(code, insn->word);
	}
}

void relocate(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	struct move move = {code, request->after ? request->site : NULL};
	const struct insn *insn = &move.insn;
	struct code_view original = {request->original, request->span, request->address};
	size_t taken, at = 0;

	(void)layout;
	/* Only Go code has more than one; see go/sequence.h. */
	for (; at + INSN_SIZE < request->span && decode(original, at, &move.insn); at += INSN_SIZE) {
		relocate_straight(code, insn);
		code->state.pc = (int16_t)(at + INSN_SIZE);
	}
	if (!decode(original, at, &move.insn)) {
		code_fail(code, "the instruction is cut short");
		return;
	}
	if (move.after && must_suit_shadow_stack())
		code_fail(code, "a handler after an instruction would not match the guarded control stack");
	if (move.after && insn_is_load_exclusive(insn))
		code_fail(code, "a handler after it would make its exclusive sequence fail for ever");
	switch (insn->flow) {
	case FLOW_JUMP:
		leave_to(&move, insn->target);
		break;
	case FLOW_BRANCH:
		taken = emit_same_condition(code, insn);
		leave_to(&move, insn->address + INSN_SIZE);
		emit_label(code, taken);
		leave_to(&move, insn->target);
		break;
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		relocate_call(&move);
		break;
	case FLOW_JUMP_INDIRECT:
	case FLOW_RETURN:
		report_arrival_via(&move, insn_branch_register(insn));
		emit_word(code, insn->word);
		break;
	default:
		relocate_straight(code, insn);
		code->state.pc = request->span;
		leave_to(&move, insn->address + INSN_SIZE);
	}
}
