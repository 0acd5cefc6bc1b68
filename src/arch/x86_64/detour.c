/* Lays out a site's detour, and the return stub. */
#include "arch/common/detour_parts.h"
#include "arch/common/relocate.h"
#include "opcodes.h"

/* In fast.S and full.S. */
hit_routine enter_minimal, enter_minimal_return, leave_minimal;
hit_routine enter_light, enter_light_return, leave_light;
hit_routine enter_wide, enter_wide_return, leave_wide;
hit_routine enter_full, enter_full_return, leave_full;
hit_routine inside_minimal, inside_light, inside_wide;

struct hit_routines fast_routines(int path, uint8_t entry)
{
	static const struct hit_routines routines[PATHS] = {
		[PATH_MINIMAL] = {enter_minimal},
		[PATH_LIGHT] = {enter_light},
		[PATH_WIDE] = {enter_wide},
		[PATH_FULL] = {enter_full},
		[PATH_MINIMAL_RETURN] = {enter_minimal_return, leave_minimal},
		[PATH_LIGHT_RETURN] = {enter_light_return, leave_light},
		[PATH_WIDE_RETURN] = {enter_wide_return, leave_wide},
		[PATH_FULL_RETURN] = {enter_full_return, leave_full},
	};
	static const struct hit_routines inside[PATHS] = {
		[PATH_MINIMAL] = {inside_minimal}, [PATH_LIGHT] = {inside_light}, [PATH_WIDE] = {inside_wide}};

	return (entry ? routines : inside)[path];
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
	emit_address(code, RAX, (uintptr_t)request->site);
	emit_jmp_untracked(code, RAX, SITE_ENTER);
	layout->resume = code->size;
	code->state = (struct detour_row){.depth = EXIT_DEPTH};
	emit_move_sp(code, EXIT_DEPTH);
}

/* Each push is one byte, or two with a REX prefix. */
static void undo_pushes(struct code *code, const struct detour_request *request)
{
	for (size_t end = request->span; end;) {
		const uint8_t *push = request->original + end - 1;
		bool has_rex = end > 1 && (push[-1] & ~REGISTER_BITS) != OP_PUSH;

		code->state = (struct detour_row){.pc = (int16_t)end};
		emit_pop(code, (*push & REGISTER_BITS) + (has_rex && push[-1] & REX_BIT_B ? R8 : 0));
		end -= 1 + has_rex;
	}
	code->state = (struct detour_row){0};
}

void emit_body(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	layout->body = code->size;
	if (request->undoes) {
		undo_pushes(code, request);
		emit_jmp_anywhere(code, request->replacement);
		return;
	}
	if (request->replacement) {
		emit_jmp_anywhere(code, request->replacement);
		layout->original = code->size;
		emit_endbr(code);
	}
	relocate(code, request, layout);
}

/* The FDE in returns.S knows the offset of each instruction here. */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset)
{
	struct code code = {.bytes = stub, .capacity = ARCH_STUB_SIZE};

	(void)offset;
	emit_move_sp(&code, EXIT_DEPTH + 8);
	emit_call_untracked(&code, RSP, -8);
	emit_push_memory(&code, RIP, POOL_SIZE + SLOT_RETURN_ADDRESS - 16);
	emit_prologue(&code, NULL);
	emit_load(&code, RAX, RIP, POOL_SIZE + SLOT_SITE - 29);
	emit_jmp_memory(&code, RAX, SITE_LEAVE);
}

void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour)
{
	emit_jmp(&(struct code){.bytes = hop, .capacity = ARCH_HOP_SIZE, .address = address}, detour);
}
