/* Lays out a site's detour, and the return stub. */
#include "arch/common/detour.h"
#include "arch/common/relocate.h"

/* In fast.S and full.S. */
hit_routine enter_bare, enter_bare_return, leave_bare;
hit_routine enter_light, enter_light_return, leave_light;
hit_routine enter_full, enter_full_return, leave_full;
hit_routine inside_bare, inside_light;

struct hit_routines fast_routines(int path, uint8_t entry)
{
	static const struct hit_routines routines[PATHS] = {
		[PATH_BARE] = {enter_bare},
		[PATH_LIGHT] = {enter_light},
		[PATH_FULL] = {enter_full},
		[PATH_BARE_RETURN] = {enter_bare_return, leave_bare},
		[PATH_LIGHT_RETURN] = {enter_light_return, leave_light},
		[PATH_FULL_RETURN] = {enter_full_return, leave_full},
	};
	static const struct hit_routines inside[PATHS] = {[PATH_BARE] = {inside_bare}, [PATH_LIGHT] = {inside_light}};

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
