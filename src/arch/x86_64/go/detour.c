/*
 * The detour of a Go site. It works in r12, r13 and the flags, which compiled code leaves free at a call and at a
 * return. Elsewhere it keeps them in MMX registers, which Go never uses, and which a signal's frame saves.
 */
#include "arch/common/detour_parts.h"
#include "arch/go.h"
#include "opcodes.h"

#define EMIT(code, bytes) emit_bytes(code, bytes, sizeof(bytes) - 1)

static void emit_keep_scratch(struct code *code)
{
	EMIT(code, "\x49\x0f\x6e\xc4"); /* movq %r12,%mm0 */
	EMIT(code, "\x49\x0f\x6e\xcd"); /* movq %r13,%mm1 */
	EMIT(code, "\x49\x89\xc4");	/* mov %rax,%r12 */
	emit_flags_to_ax(code);
	EMIT(code, "\x48\x0f\x6e\xd0"); /* movq %rax,%mm2 */
	EMIT(code, "\x4c\x89\xe0");	/* mov %r12,%rax */
}

static void emit_restore_scratch(struct code *code)
{
	EMIT(code, "\x49\x89\xc4");	/* mov %rax,%r12 */
	EMIT(code, "\x48\x0f\x7e\xd0"); /* movq %mm2,%rax */
	emit_flags_from_ax(code);
	EMIT(code, "\x4c\x89\xe0");	/* mov %r12,%rax */
	EMIT(code, "\x49\x0f\x7e\xc4"); /* movq %mm0,%r12 */
	EMIT(code, "\x49\x0f\x7e\xcd"); /* movq %mm1,%r13 */
	EMIT(code, "\x0f\x77");		/* emms */
}

static void emit_with_offset(struct code *code, const char *start, int32_t offset)
{
	emit_bytes(code, start, strlen(start));
	emit_bytes(code, &offset, sizeof offset);
}

static size_t emit_unless_r12(struct code *code)
{
	EMIT(code, "\x4d\x85\xe4"); /* test %r12,%r12 */
	return emit_forward(code, JE);
}

static void emit_count(struct code *code, const struct detour_request *request, size_t failures[2])
{
	static const char load[] = "\x4d\x8b\xa4\x24"; /* mov N(%r12),%r12 */

	emit_with_offset(code, "\x64\x4c\x8b\x24\x25", thread_offset); /* mov %fs:N,%r12 */
	failures[0] = emit_unless_r12(code);
	emit_with_offset(code, load, THREAD_COUNTERS);
	emit_with_offset(code, load, 8 * request->counter_set);
	failures[1] = emit_unless_r12(code);
	emit_with_offset(code, "\x49\xff\x84\x24", (int32_t)(8 * request->counter)); /* incq N(%r12) */
}

static void emit_go_enter(struct code *code, uintptr_t site, bool keeps)
{
	size_t way_on;

	emit_with_offset(code, "\x4c\x8d\x2d", 0); /* lea N(%rip),%r13 */
	way_on = code->size;
	emit_jmp_anywhere(code, (uintptr_t)(keeps ? go_host.enter_anywhere : go_host.enter));
	emit_literal(code, site);
	if (!code->error)
		code->bytes[way_on - sizeof(int32_t)] = code->size - way_on;
	/* A preemption would save the address on the stack, and the agent could not leave. */
	EMIT(code, "\x45\x31\xed"); /* xor %r13d,%r13d */
}

/* Compiled code has these only in an epilogue: ret, pop %rbp, add $N,%rsp and mov N(%rsp),%rbp. */
static bool starts_to_return(const struct insn *insn)
{
	struct memory_operand memory;

	if (insn->rex & (REX_BIT_R | REX_BIT_B))
		return false;
	if (insn_is(insn, OP_ALU_IMM) || insn_is(insn, OP_ALU_IMM8))
		return insn_extension(insn) == ALU_ADD && insn_rm_is_register(insn) && insn_rm(insn) == RSP &&
		       insn_immediate(insn) > 0;
	if (insn_is(insn, OP_MOV_LOAD))
		return insn_extension(insn) == RBP && insn_memory(insn, &memory) && memory.base == RSP;
	return insn->flow == FLOW_RETURN || insn_is(insn, OP_POP | RBP);
}

static bool is_at_call_or_return(const struct detour_request *request)
{
	struct insn insn;

	return request->go == GO_COMPILED &&
	       (request->entry ||
		(decode((struct code_view){request->original, request->span}, 0, &insn) && starts_to_return(&insn)));
}

/* The instruction goes on to an epilogue; see arch_go_roomier_before(). */
static void emit_body_and_hit(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	struct insn insn;

	layout->body = code->size;
	if (!decode((struct code_view){request->original, request->span, request->address}, 0, &insn)) {
		code_fail(code, "the instruction cannot be decoded");
		return;
	}
	emit_copy(code, &insn);
	code->state.pc = insn.length;
	emit_go_enter(code, (uintptr_t)request->site + GO_AFTER, false);
	emit_jmp_anywhere(code, insn_end(&insn));
}

void emit_go_detour(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	bool keeps = !request->only_after && !is_at_call_or_return(request);
	size_t failures[2] = {0};

	if (keeps)
		emit_keep_scratch(code);
	if (request->counts)
		emit_count(code, request, failures);
	else if (!request->only_after)
		emit_go_enter(code, (uintptr_t)request->site, keeps);
	layout->resume = code->size;
	if (keeps)
		emit_restore_scratch(code);
	(request->after ? emit_body_and_hit : emit_body)(code, request, layout);
	if (!request->counts)
		return;
	emit_label(code, failures[0]);
	emit_label(code, failures[1]);
	emit_go_enter(code, (uintptr_t)request->site, keeps);
	emit_jmp(code, code->address + layout->resume);
}
