#include "arch/common/relocate.h"

#include "opcodes.h"

/* In hit.S. It is entered like hot_site.enter, but with the next pc pushed as well. */
void after_general(void);

const char *relocate_refused(const struct insn *insn)
{
	struct memory_operand memory;

	if (arch_is_breakpoint(insn->bytes))
		return "a breakpoint is there, perhaps a debugger's";
	if (insn->flow == FLOW_FAR)
		return "it is a far branch";
	if (insn_calls(insn) && must_suit_shadow_stack())
		return "a moved call would not match the hardware shadow stack";
	if (insn_memory(insn, &memory) && memory.base == RIP &&
	    memchr(insn->bytes, PREFIX_ADDRESS_SIZE, insn->opcode_at))
		return "it has a 32-bit pc-relative operand";
	return NULL;
}

static void begin_after(struct code *code, int32_t popped)
{
	emit_move_sp(code, popped - RED_ZONE);
	emit_push(code, RAX);
}

static void end_after(struct code *code, const struct detour_request *request)
{
	emit_movabs(code, RAX, (uintptr_t)request->site);
	emit_jmp_anywhere(code, (uintptr_t)after_general);
}

static void leave_to(struct code *code, const struct detour_request *request, uintptr_t target)
{
	if (!request->after) {
		emit_jmp_anywhere(code, target);
		return;
	}
	begin_after(code, 0);
	emit_movabs(code, RAX, target);
	emit_push(code, RAX);
	end_after(code, request);
}

/* Pops the target from the stack and goes there. */
static void leave_through_stack(struct code *code, const struct detour_request *request)
{
	if (request->after) {
		begin_after(code, 8);
		emit_push_memory(code, RSP, RED_ZONE);
		end_after(code, request);
	} else {
		emit_move_sp(code, 8);
		emit_jmp_untracked(code, RSP, -8);
	}
}

static void copy(struct code *code, const struct insn *insn)
{
	if (!insn_is_nop(insn))
		emit_copy(code, insn);
	if (insn_is_syscall(insn))
		emit_movabs(code, RCX, insn_end(insn));
}

static void relocate_conditional(struct code *code, const struct detour_request *request, const struct insn *insn)
{
	size_t taken, not_taken;

	if (insn->flow == FLOW_BRANCH && !request->after) {
		emit_jcc(code, insn_condition(insn), insn_target(insn));
		return;
	}
	if (insn->flow == FLOW_LOOP)
		emit_bytes(code, insn->bytes, insn->opcode_at);
	taken = emit_forward(code, insn->flow == FLOW_LOOP ? insn->opcode : OP_JCC_SHORT | insn_condition(insn));
	not_taken = emit_forward(code, JMP_SHORT);
	emit_label(code, taken);
	leave_to(code, request, insn_target(insn));
	emit_label(code, not_taken);
}

/* A call pushes its original return address, which is what unwinders and the callee must find. */
static void relocate_one(struct code *code, const struct detour_request *request, const struct insn *insn)
{
	switch (insn->flow) {
	case FLOW_BRANCH:
	case FLOW_LOOP:
		relocate_conditional(code, request, insn);
		return;
	case FLOW_XBEGIN:
		emit_xbegin(code, insn_target(insn));
		return;
	case FLOW_CALL:
		emit_move_sp(code, -8);
		emit_store_constant(code, RSP, 0, insn_end(insn));
		leave_to(code, request, insn_target(insn));
		return;
	case FLOW_CALL_INDIRECT:
		emit_push_target(code, insn, 0);
		emit_push_memory(code, RSP, 0);
		emit_store_constant(code, RSP, 8, insn_end(insn));
		leave_through_stack(code, request);
		return;
	case FLOW_JUMP:
		leave_to(code, request, insn_target(insn));
		return;
	}
	if (request->after && insn->flow == FLOW_JUMP_INDIRECT) {
		begin_after(code, 0);
		emit_push_target(code, insn, RED_ZONE + 8);
		end_after(code, request);
	} else if (request->after && insn->flow == FLOW_RETURN) {
		if (insn->immediate_size)
			code_fail(code, "a handler cannot follow a return that pops arguments");
		leave_through_stack(code, request);
	} else {
		copy(code, insn);
	}
}

void relocate(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	struct code_view original = {request->original, request->span, request->address};
	struct insn insn = {0};

	if (request->after && must_suit_shadow_stack())
		code_fail(code, "a handler after an instruction would not match the hardware shadow stack");
	for (size_t offset = 0; offset < request->span; offset += insn.length) {
		if (!decode(original, offset, &insn)) {
			code_fail(code, "the instruction cannot be decoded");
			return;
		}
		if (offset && offset <= COUNT_OF(layout->inner))
			layout->inner[offset - 1] = code->size - layout->body + 1;
		relocate_one(code, request, &insn);
		code->state.pc = (int16_t)(offset + insn.length);
		/* The span is then a sled of nops, which can be entered anywhere. */
		if (request->after)
			break;
	}
	if ((insn_falls_through(&insn) && !insn_calls(&insn)) || insn.flow == FLOW_STOP)
		leave_to(code, request, insn_end(&insn));
}
