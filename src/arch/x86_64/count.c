/* The detour of a probe with no handler. It saves only what the function is not about to overwrite by itself. */
#include "arch/common/detour.h"

/* add, or, and, sub, xor, cmp, test and neg: they set every arithmetic flag, and read none. */
static bool replaces_flags(const struct insn *insn)
{
	bool grouped = insn->opcode == 0x80 || insn->opcode == 0x81 || insn->opcode == 0x83;
	unsigned operation = grouped ? insn_extension(insn) : insn->opcode >> 3;

	if (insn->map != 0)
		return false;
	/* Two zero bytes are an add, and also what stands for unknown code. */
	if (grouped || (insn->opcode && insn->opcode < 0x40 && (insn->opcode & 7) < 6))
		return operation != 2 && operation != 3;
	if ((insn->opcode | 1) == 0xf7)
		return insn_extension(insn) == 0 || insn_extension(insn) == 3;
	return (insn->opcode | 1) == 0x85 || (insn->opcode | 1) == 0xa9;
}

/* push, pop, lea, and moves of integers and of SSE registers. */
static bool ignores_flags(const struct insn *insn)
{
	static const uint8_t after_0f[] = {0x10, 0x11, 0x28, 0x29, 0x57, 0x6e, 0x6f, 0x7e,
					   0x7f, 0xb6, 0xb7, 0xbe, 0xbf, 0xd6, 0xef};
	uint8_t opcode = insn->opcode;

	if (insn->map != 0)
		return insn->map == 1 && memchr(after_0f, opcode, sizeof after_0f);
	return opcode >> 4 == 5 || opcode >> 4 == 0xb || opcode >> 2 == 0x22 || opcode == 0x63 || opcode == 0x8d ||
	       ((opcode | 1) == 0xc7 && insn_extension(insn) == 0);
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

	return decode(code, 0, &insn) && insn.map == 0 && insn.opcode >> 3 == 0x50 >> 3 && insn.opcode_at == !!insn.rex;
}

/* One instruction adds to the count, so a signal cannot split it and the thread needs no mark. */
static void emit_count(struct code *code, const struct detour_request *request, enum gpr scratch, size_t failures[2])
{
	emit_load_tls(code, scratch, thread_offset);
	emit_compare_zero(code, scratch, THREAD_MARK);
	failures[0] = emit_forward(code, JNE);
	emit_load(code, scratch, scratch, THREAD_COUNTERS + 8 * request->counter_set);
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
