#include "arch/common/relocate.h"

#include "base/util.h"

#define NO_SPR 0

/* In hit.S. It is entered like hot_site.enter, but with F_PC and F_NEXT set and without the thread. */
void after_general(void);

/* A way out of the instruction. */
struct exit {
	uintptr_t target;
	enum spr spr;	/* that holds the target instead */
	uintptr_t link; /* what LR becomes, or 0 */
};

const char *relocate_refused(const struct insn *insn)
{
	if (!insn->prefix && arch_is_breakpoint((const uint8_t *)&insn->word))
		return "a breakpoint is there, perhaps a debugger's";
	if (insn->flow == FLOW_STOP)
		return "it is not an instruction";
	if (insn_is(insn, OP_XL, XL_BCCTR) && !(insn_rt(insn) & BO_KEEPS_CTR))
		return "it is an invalid form of bcctr";
	return NULL;
}

/* The callee and unwinders must find the original return address. */
static void emit_link(struct code *code, uintptr_t link)
{
	if (!link)
		return;
	emit_constant(code, R12, link);
	emit_mtspr(code, SPR_LR, R12);
}

/* Pushes a frame whose pc is the target. */
static void begin_exit(struct code *code, struct exit exit)
{
	emit_push_frame(code);
	emit_save_ctr(code);
	if (exit.spr) {
		emit_mfspr(code, R12, exit.spr);
		emit_align(code, R12);
	} else {
		emit_constant(code, R12, exit.target);
	}
	emit_std(code, R12, SP, F_PC);
	emit_link(code, exit.link);
}

static bool is_near(const struct code *code, struct exit exit)
{
	return !exit.spr && code_reaches(code_here(code), exit.target) &&
	       code_reaches(code_here(code) + DETOUR_MAX, exit.target);
}

/* The way on comes first, so that its address is known. */
static void leave_through_handler(struct code *code, const struct hot_site *site, struct exit exit)
{
	uintptr_t next = 0;

	if (is_near(code, exit)) {
		size_t over = emit_forward(code, CONDITION(BO_ALWAYS, 0));

		next = code_here(code);
		emit_resume(code);
		emit_b(code, exit.target);
		emit_label(code, over);
	}
	begin_exit(code, exit);
	emit_constant(code, R12, next);
	emit_std(code, R12, SP, F_NEXT);
	emit_std(code, R3, SP, F_ARG(R3));
	emit_save_r11(code);
	emit_constant(code, R11, (uintptr_t)site);
	emit_jump_anywhere(code, (uintptr_t)after_general);
}

static void leave(struct code *code, const struct detour_request *request, struct exit exit)
{
	if (request->after) {
		leave_through_handler(code, request->site, exit);
		return;
	}
	if (exit.spr ? exit.spr == SPR_LR && exit.link : !is_near(code, exit)) {
		begin_exit(code, exit);
		emit_addi(code, R12, SP, F_TOP);
		emit_std(code, R12, SP, F_SP);
		emit_jump_anywhere(code, (uintptr_t)resume_anywhere);
		return;
	}
	if (exit.link) {
		emit_push_frame(code);
		emit_link(code, exit.link);
		emit_pop_frame(code);
	}
	if (exit.spr)
		emit_branch_to(code, exit.spr);
	else
		emit_b(code, exit.target);
}

/* A conditional branch becomes one with the same condition, which also counts CTR down, over the way on. */
static void relocate_branch(struct code *code, const struct detour_request *request, const struct insn *insn)
{
	uintptr_t link = insn_links(insn) ? insn_end(insn) : 0;

	if (insn_is_conditional(insn)) {
		size_t taken = emit_forward(code, CONDITION(insn_rt(insn), insn_ra(insn)));

		leave(code, request, (struct exit){insn_end(insn), NO_SPR, link});
		emit_label(code, taken);
	}
	if (insn->flow == FLOW_DIRECT)
		leave(code, request, (struct exit){insn_target(insn), NO_SPR, link});
	else
		leave(code, request, (struct exit){0, insn_spr(insn), link});
}

void relocate(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	struct insn insn;

	(void)layout;
	if (!decode((struct code_view){request->original, request->span, request->address}, 0, &insn)) {
		code_fail(code, "the instruction cannot be decoded");
	} else if (insn_branches(&insn)) {
		relocate_branch(code, request, &insn);
	} else {
		if (request->after && insn_reserves(&insn))
			code_fail(code, "a handler after a load-and-reserve would lose the reservation");
		emit_copy(code, &insn);
		code->state.pc = (int16_t)insn.length;
		leave(code, request, (struct exit){.target = insn_end(&insn)});
	}
}
