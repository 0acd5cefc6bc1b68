/* The detour of a probe with no handler. It saves only what the function is not about to overwrite by itself. */
#include "arch/common/detour_parts.h"
#include "opcodes.h"

static bool reads_carry(enum alu_operation operation)
{
	return operation == ALU_ADC || operation == ALU_SBB;
}

/* add, or, and, sub, xor, cmp, test and neg: they set every arithmetic flag, and read none. */
static bool replaces_flags(const struct insn *insn)
{
	if (insn->map != MAP_ONE_BYTE)
		return false;
	switch (insn->opcode) {
	case OP_ADD_BYTE: /* Two zero bytes are an add, and also what stands for unknown code. */
		return false;
	case OP_ALU_BYTE_IMM:
	case OP_ALU_IMM:
	case OP_ALU_IMM8:
		return !reads_carry(insn_extension(insn));
	case OP_GROUP3_BYTE:
	case OP_GROUP3:
		return insn_extension(insn) == GROUP3_TEST || insn_extension(insn) == GROUP3_NEG;
	case OP_TEST_BYTE:
	case OP_TEST:
	case OP_TEST_AL:
	case OP_TEST_EAX:
		return true;
	default:
		return insn_is_alu(insn) && !reads_carry(insn->opcode / ALU_ROW);
	}
}

/* push, pop, lea, and moves of integers and of SSE registers. */
static bool ignores_flags(const struct insn *insn)
{
	static const uint8_t moves[] = {OP_MOV_STORE_BYTE, OP_MOV_STORE, OP_MOV_LOAD_BYTE,
					OP_MOV_LOAD,	   OP_MOVSXD,	 OP_LEA};
	static const uint8_t moves_after_0f[] = {
		OP_0F_MOVUPS_LOAD, OP_0F_MOVUPS_STORE, OP_0F_MOVAPS_LOAD, OP_0F_MOVAPS_STORE, OP_0F_XORPS,
		OP_0F_MOVD_LOAD,   OP_0F_MOVD_STORE,   OP_0F_MOVDQ_LOAD,  OP_0F_MOVDQ_STORE,  OP_0F_MOVQ_STORE,
		OP_0F_MOVZX_BYTE,  OP_0F_MOVZX_WORD,   OP_0F_MOVSX_BYTE,  OP_0F_MOVSX_WORD,   OP_0F_PXOR,
	};

	if (insn->map != MAP_ONE_BYTE)
		return insn->map == MAP_0F && memchr(moves_after_0f, insn->opcode, sizeof moves_after_0f);
	if (insn_is(insn, OP_MOV_RM_BYTE_IMM) || insn_is(insn, OP_MOV_RM_IMM))
		return insn_extension(insn) == GROUP11_MOV;
	return insn_is_with_register(insn, OP_PUSH) || insn_is_with_register(insn, OP_POP) ||
	       insn_is_with_register(insn, OP_MOV_BYTE_IMM) || insn_is_with_register(insn, OP_MOV_IMM) ||
	       memchr(moves, insn->opcode, sizeof moves);
}

/* Most functions replace the flags within their first instructions. */
static bool flags_are_dead(struct code_view code)
{
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn); at += insn.length)
		if (!ignores_flags(&insn))
			return replaces_flags(&insn);
	return false;
}

/* Then the top word of the red zone is dead. */
static bool starts_with_push(struct code_view code)
{
	struct insn insn;

	if (!decode(code, 0, &insn) || !insn_is_with_register(&insn, OP_PUSH))
		return false;
	/* Any prefix but REX might make it push two bytes. */
	return insn.opcode_at == (insn.rex ? 1 : 0);
}

/* One instruction adds to the count, so a signal cannot split it and the thread needs no mark. */
static void emit_count(struct code *code, const struct detour_request *request, enum gpr scratch, size_t failures[2])
{
	emit_load_tls(code, scratch, thread_offset);
#ifdef AGENT
	emit_test(code, scratch);
	failures[0] = emit_forward(code, JE);
	emit_load(code, scratch, scratch, THREAD_COUNTERS);
	emit_load(code, scratch, scratch, 8 * request->counter_set);
#else
	emit_compare_zero(code, scratch, THREAD_MARK);
	failures[0] = emit_forward(code, JNE);
	emit_load(code, scratch, scratch, THREAD_COUNTERS + 8 * request->counter_set);
#endif
	emit_test(code, scratch);
	failures[1] = emit_forward(code, JE);
	emit_increment(code, scratch, (int32_t)(8 * request->counter));
}

static void emit_failures(struct code *code, const size_t failures[2])
{
	emit_label(code, failures[0]);
	emit_label(code, failures[1]);
}

static void emit_keeping_flags(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	size_t failures[2];

	emit_prologue(code, request);
	emit_push(code, RCX);
	emit_flags_to_ax(code);
	emit_count(code, request, RCX, failures);
	emit_flags_from_ax(code);
	emit_pop(code, RCX);
	emit_pop(code, RAX);
	emit_move_sp(code, RED_ZONE);
	emit_body(code, request, layout);

	emit_failures(code, failures);
	emit_flags_from_ax(code);
	emit_pop(code, RCX);
}

static void emit_losing_flags(struct code *code, const struct detour_request *request, struct detour_layout *layout,
			      bool steps_over)
{
	size_t failures[2];

	if (steps_over)
		emit_add(code, RSP, -RED_ZONE);
	emit_push(code, RAX);
	emit_count(code, request, RAX, failures);
	emit_pop(code, RAX);
	if (steps_over)
		emit_subtract(code, RSP, -RED_ZONE);
	emit_body(code, request, layout);

	emit_failures(code, failures);
	if (!steps_over) {
		emit_pop(code, RAX);
		emit_prologue(code, request);
	}
}

/* Either way, a hit that cannot be counted here comes out as from the prologue. */
void emit_counting(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	struct code_view function = {request->original, PLAN_BYTES, request->address};

	if (!flags_are_dead(function))
		emit_keeping_flags(code, request, layout);
	else
		emit_losing_flags(code, request, layout, !starts_with_push(function));
	emit_enter(code, request, layout);
	emit_jmp(code, code->address + layout->body);
}
