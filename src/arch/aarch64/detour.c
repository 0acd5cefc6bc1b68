/* Lays out a site's detour, and the return stub. */
#include <sys/auxv.h>

#include "arch/common/detour_parts.h"
#include "arch/common/relocate.h"

#define LOAD_OFFSET_MAX 32760
#define ADRP_PAGE 4096

/* In fast.S. */
hit_routine enter_minimal, enter_minimal_return, leave_minimal;
hit_routine enter_light, enter_light_return, leave_light;
hit_routine enter_atomic, enter_atomic_return, leave_atomic;
hit_routine enter_wide, enter_wide_return, leave_wide;

struct hit_routines fast_routines(int path, uint8_t entry)
{
	static const struct hit_routines routines[PATHS] = {
		[PATH_MINIMAL] = {enter_minimal},
		[PATH_LIGHT] = {enter_light},
		[PATH_ATOMIC] = {enter_atomic},
		[PATH_WIDE] = {enter_wide},
		[PATH_MINIMAL_RETURN] = {enter_minimal_return, leave_minimal},
		[PATH_LIGHT_RETURN] = {enter_light_return, leave_light},
		[PATH_ATOMIC_RETURN] = {enter_atomic_return, leave_atomic},
		[PATH_WIDE_RETURN] = {enter_wide_return, leave_wide},
	};

	return routines[entry ? path : PATH_GENERAL];
}

/* Undoes and does again the instruction before the site, if that signed x30. */
static void emit_authenticate(struct code *code, uint8_t entry)
{
	if (!(entry & (ENTRY_SIGNED_A | ENTRY_SIGNED_B)))
		return;
	emit_word(code, HINT(entry & ENTRY_SIGNED_A ? HINT_AUTIASP : HINT_AUTIBSP));
	code->state.pc = -INSN_SIZE;
}

static void emit_sign(struct code *code, uint8_t entry)
{
	if (entry & (ENTRY_SIGNED_A | ENTRY_SIGNED_B))
		emit_word(code, HINT(entry & ENTRY_SIGNED_A ? HINT_PACIASP : HINT_PACIBSP));
	code->state.pc = 0;
}

void emit_prologue(struct code *code, const struct detour_request *request)
{
	emit_authenticate(code, request->entry);
	emit_push(code, F_SIZE);
}

void emit_enter(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	size_t site = emit_load_literal(code, X1);

	emit_load(code, X0, X1, SITE_ENTER);
	emit_br(code, X0);
	emit_label(code, site);
	emit_literal(code, (uintptr_t)request->site);
	layout->resume = code->size;
	emit_pop(code, F_SIZE);
	emit_sign(code, request->entry);
}

/* A replacement is reached like a function behind a PLT entry. Detours are not guarded, so `original` needs no pad. */
void emit_body(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	layout->body = code->size;
	if (request->replacement) {
		emit_authenticate(code, request->entry);
		if (code_reaches(code, request->replacement)) {
			emit_b(code, request->replacement);
		} else {
			emit_address(code, X16, request->replacement);
			emit_br(code, X16);
		}
		layout->original = code->size;
		emit_sign(code, request->entry);
	}
	relocate(code, request, layout);
}

/* Leaves hot_thread in x0, and may use x1. */
static void emit_thread(struct code *code)
{
	emit_thread_pointer(code, X0);
#ifdef AGENT
	if (cpu.thread_offset > LOAD_OFFSET_MAX)
		emit_subtract(code, X0, -cpu.thread_offset);
	emit_load(code, X0, X0, cpu.thread_offset > LOAD_OFFSET_MAX ? 0 : cpu.thread_offset);
#else
	if (cpu.thread_offset <= LOAD_OFFSET_MAX) {
		emit_load(code, X0, X0, cpu.thread_offset);
		return;
	}
	emit_constant(code, X1, cpu.thread_offset);
	emit_load_indexed(code, X0, X0, X1);
#endif
}

/* The addition is atomic only so that a signal cannot split it; then the thread needs no mark. */
void emit_counting(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	bool has_lse = cpu.hwcap & HWCAP_ATOMICS;
	int depth = has_lse ? 16 : 32;
	size_t unready, no_array;

	emit_push(code, depth);
	emit_thread(code);
#ifdef AGENT
	unready = emit_cbz(code, X0);
	emit_load(code, X0, X0, THREAD_COUNTERS);
	emit_load(code, X0, X0, 8 * request->counter_set);
#else
	emit_load(code, X1, X0, THREAD_MARK);
	unready = emit_cbnz(code, X1);
	emit_load(code, X0, X0, THREAD_COUNTERS + 8 * request->counter_set);
#endif
	no_array = emit_cbz(code, X0);
	emit_add(code, X0, 8 * request->counter);
	if (has_lse) {
		emit_constant(code, X1, 1);
		emit_stadd(code, X1, X0);
	} else {
		emit_store(code, X2, SP, 16);
		emit_increment_exclusive(code, X0, X1, X2);
		emit_load(code, X2, SP, 16);
	}
	emit_pop(code, depth);
	emit_body(code, request, layout);

	emit_label(code, unready);
	emit_label(code, no_array);
	emit_pop(code, depth);
	emit_prologue(code, request);
	emit_enter(code, request, layout);
	emit_b(code, code->address + layout->body);
}

/* It is entered with `resume` in x0. The FDE in returns.S needs x30 to change before the stack pointer does. */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset)
{
	struct code code = {.bytes = stub, .capacity = ARCH_STUB_SIZE, .address = offset};
	uintptr_t slot = offset + (uintptr_t)POOL_SIZE;

	emit_blr(&code, X0);
	emit_address(&code, X30, align_down(slot, ADRP_PAGE));
	emit_push(&code, F_SIZE);
	emit_store(&code, X0, SP, F_RETVAL);
	emit_load(&code, X1, X30, slot % ADRP_PAGE + SLOT_SITE);
	emit_load(&code, X0, X1, SITE_LEAVE);
	emit_load(&code, X30, X30, slot % ADRP_PAGE + SLOT_RETURN_ADDRESS);
	emit_br(&code, X0);
}

int arch_stub_depth(uintptr_t pc)
{
	uint32_t push;

	if (pc % INSN_SIZE || pc % ARCH_STUB_SIZE == ARCH_STUB_RETURN)
		return -1;
	emit_push(&(struct code){.bytes = (uint8_t *)&push, .capacity = sizeof push}, F_SIZE);
	for (uintptr_t at = align_down(pc, ARCH_STUB_SIZE); at < pc; at += INSN_SIZE)
		if (*(const uint32_t *)at == push)
			return F_SIZE;
	return pc % ARCH_STUB_SIZE ? 0 : F_SIZE;
}

void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour)
{
	emit_b(&(struct code){.bytes = hop, .capacity = ARCH_HOP_SIZE, .address = address}, detour);
}
