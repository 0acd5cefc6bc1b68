/* Lays out a site's detour, and the return stub. */
#include "arch/common/detour.h"
#include "arch/common/relocate.h"

/* In fast.S and full.S. */
void enter_bare(void), enter_bare_return(void), leave_bare(void);
void enter_light(void), enter_light_return(void), leave_light(void);
void enter_full(void), enter_full_return(void), leave_full(void);

struct hit_routines fast_routines(int path)
{
	static const struct hit_routines routines[PATHS] = {
		[PATH_BARE] = {enter_bare},
		[PATH_LIGHT] = {enter_light},
		[PATH_FULL] = {enter_full},
		[PATH_BARE_RETURN] = {enter_bare_return, leave_bare},
		[PATH_LIGHT_RETURN] = {enter_light_return, leave_light},
		[PATH_FULL_RETURN] = {enter_full_return, leave_full},
	};

	return routines[path];
}

/* Every routine starts with the red zone stepped over, rax pushed, and the site in rax. */
void emit_prologue(struct code *code, const struct detour_request *request)
{
	(void)request;
	emit_move_sp(code, -RED_ZONE);
	emit_push(code, RAX);
}

void emit_enter(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	emit_movabs(code, RAX, (uintptr_t)request->site);
	emit_jmp_memory(code, RAX, SITE_ENTER);
	layout->resume = code->size;
	emit_move_sp(code, EXIT_DEPTH);
}

void emit_body(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	layout->body = code->size;
	if (request->replacement) {
		emit_jmp_anywhere(code, request->replacement);
		layout->original = code->size;
		emit_endbr(code);
	}
	relocate(code, request, layout);
}

/* add, or, and, sub, xor, cmp and test: they set every arithmetic flag, and read none. */
static bool replaces_flags(const struct insn *insn)
{
	bool grouped = insn->opcode == 0x80 || insn->opcode == 0x81 || insn->opcode == 0x83;
	unsigned operation = grouped ? insn_extension(insn) : insn->opcode >> 3;

	/* Two zero bytes are an add, and also what stands for unknown code. */
	if (grouped || (insn->opcode && insn->opcode < 0x40 && (insn->opcode & 7) < 6))
		return operation != 2 && operation != 3;
	return (insn->opcode | 1) == 0x85 || (insn->opcode | 1) == 0xa9;
}

/* push, pop, mov and lea. */
static bool ignores_flags(const struct insn *insn)
{
	uint8_t opcode = insn->opcode;

	return opcode >> 4 == 5 || opcode >> 4 == 0xb || opcode >> 2 == 0x22 || opcode == 0x63 || opcode == 0x8d;
}

/* Most functions replace the flags within their first instructions. */
static bool flags_are_dead(const struct detour_request *request)
{
	struct code_view code = {request->original, PLAN_BYTES, request->address};
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn); at += insn.length) {
		if (insn.map == 0 && replaces_flags(&insn))
			return true;
		if (insn.map == 0 ? !ignores_flags(&insn) : insn.map != 1 || insn.vex || (insn.opcode & 0xf6) != 0xb6)
			break;
	}
	return false;
}

/* One instruction adds to the count, so a signal cannot split it and the thread needs no mark. */
void emit_counting(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	bool keeps_flags = !flags_are_dead(request);
	enum gpr scratch = keeps_flags ? RCX : RAX;
	size_t marked, no_array;

	emit_prologue(code, request);
	if (keeps_flags) {
		emit_push(code, RCX);
		emit_flags_to_ax(code);
	}
	emit_load_tls(code, scratch, thread_offset);
	emit_compare_zero(code, scratch, THREAD_MARK);
	marked = emit_forward(code, JNE);
	emit_load(code, scratch, scratch, THREAD_COUNTERS + 8 * request->counter_set);
	emit_test(code, scratch);
	no_array = emit_forward(code, JE);
	emit_increment(code, scratch, (int32_t)(8 * request->counter));
	if (keeps_flags) {
		emit_flags_from_ax(code);
		emit_pop(code, RCX);
	}
	emit_pop(code, RAX);
	emit_move_sp(code, RED_ZONE);
	emit_body(code, request, layout);

	emit_label(code, marked);
	emit_label(code, no_array);
	if (keeps_flags) {
		emit_flags_from_ax(code);
		emit_pop(code, RCX);
	}
	emit_enter(code, request, layout);
	emit_jmp(code, code->address + layout->body);
}

/* The FDE in returns.S knows the offset of each instruction here. */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset)
{
	struct code code = {.bytes = stub, .capacity = ARCH_STUB_SIZE};

	(void)offset;
	emit_move_sp(&code, EXIT_DEPTH + 8);
	emit_call_memory(&code, RSP, -8);
	emit_push_memory(&code, RIP, POOL_SIZE + SLOT_RETURN_ADDRESS - 15);
	emit_prologue(&code, NULL);
	emit_load(&code, RAX, RIP, POOL_SIZE + SLOT_SITE - 28);
	emit_jmp_memory(&code, RAX, SITE_LEAVE);
	emit_int3(&code);
}

void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour)
{
	emit_jmp(&(struct code){.bytes = hop, .capacity = ARCH_HOP_SIZE, .address = address}, detour);
}
