/* Lays out a site's detour, and the return stub. */
#include "arch/common/detour_parts.h"
#include "arch/common/relocate.h"
#include "base/util.h"

/* In fast.S and replace.S. */
hit_routine enter_minimal, enter_minimal_return, leave_minimal, leave_minimal_far;
hit_routine enter_light, enter_light_return, leave_light, leave_light_far;
hit_routine enter_wide, enter_wide_return, leave_wide, leave_wide_far;
hit_routine call_replacement;

/*
 * Whether one load from r13 reaches hot_thread, which is all that fits in a return stub. It does not if the program
 * has some 60K of thread-local data.
 */
static bool thread_is_near(void)
{
	return thread_offset == (int16_t)thread_offset;
}

struct hit_routines fast_routines(int path, uint8_t entry)
{
	static const struct {
		hit_routine *enter, *leave, *leave_far;
	} routines[PATHS] = {
		[PATH_MINIMAL] = {enter_minimal},
		[PATH_LIGHT] = {enter_light},
		[PATH_WIDE] = {enter_wide},
		[PATH_MINIMAL_RETURN] = {enter_minimal_return, leave_minimal, leave_minimal_far},
		[PATH_LIGHT_RETURN] = {enter_light_return, leave_light, leave_light_far},
		[PATH_WIDE_RETURN] = {enter_wide_return, leave_wide, leave_wide_far},
	};

	if (!entry)
		path = PATH_GENERAL;
	return (struct hit_routines){routines[path].enter,
				     thread_is_near() ? routines[path].leave : routines[path].leave_far};
}

void emit_prologue(struct code *code, const struct detour_request *request)
{
	(void)request;
	emit_push_frame(code);
	emit_save_r11(code);
}

/* The load of the routine adds the low half of the site's address. */
void emit_enter(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	uintptr_t enter = (uintptr_t)request->site + SITE_ENTER;

	_Static_assert(SITE_ENTER == 0, "r11 is left at the site");
	emit_std(code, R3, SP, F_ARG(R3));
	emit_ld(code, R3, R13, (int32_t)thread_offset);
	emit_save_ctr(code);
	emit_constant(code, R11, enter - (int16_t)enter);
	emit_ldu(code, R12, R11, (int16_t)enter);
	emit_mtspr(code, SPR_CTR, R12);
	emit_branch_to(code, SPR_CTR);
	layout->resume = code->size;
	emit_resume(code);
}

/* A call through a pointer must set up the function's TOC, as its global entry does from r12. */
static void emit_global_entry(struct code *code, const struct detour_request *request)
{
	struct code_view lead_in = {request->lead_in, request->address - request->function, request->function};
	struct insn insn;

	emit_constant(code, R12, request->function);
	for (size_t at = 0; at < lead_in.size; at += insn.length) {
		if (lead_in.size > sizeof request->lead_in || !decode(lead_in, at, &insn) || insn.flow != FLOW_NEXT) {
			code_fail(code, "the code between its global and local entries cannot be moved");
			return;
		}
		emit_copy(code, &insn);
	}
}

void emit_body(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	layout->body = code->size;
	if (request->replacement) {
		emit_constant(code, R12, (uintptr_t)call_replacement);
		emit_mtspr(code, SPR_CTR, R12);
		emit_constant(code, R12, request->replacement);
		emit_branch_to(code, SPR_CTR);
		layout->original = code->size;
		emit_global_entry(code, request);
	}
	relocate(code, request, layout);
}

static void emit_restore_cr0(struct code *code)
{
	emit_ld(code, R12, SP, F_CR);
	emit_to_cr0(code, R12);
}

/* A signal takes the reservation away, so a hit in its handler is not lost, and the thread needs no mark. */
void emit_counting(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	size_t unready, no_array;
	uintptr_t again;

	emit_prologue(code, request);
	emit_from_cr0(code, R12);
	emit_std(code, R12, SP, F_CR);
	emit_ld(code, R11, R13, (int32_t)thread_offset);
#ifdef AGENT
	emit_compare_zero(code, R11);
	unready = emit_forward(code, IF_EQUAL);
	emit_ld(code, R11, R11, THREAD_COUNTERS);
	emit_ld(code, R11, R11, 8 * request->counter_set);
#else
	emit_ld(code, R12, R11, THREAD_MARK);
	emit_compare_zero(code, R12);
	unready = emit_forward(code, IF_UNEQUAL);
	emit_ld(code, R11, R11, THREAD_COUNTERS + 8 * request->counter_set);
#endif
	emit_compare_zero(code, R11);
	no_array = emit_forward(code, IF_EQUAL);
	emit_add(code, R11, (int32_t)(8 * request->counter));
	again = code_here(code);
	emit_ldarx(code, R12, R11);
	emit_addi(code, R12, R12, 1);
	emit_stdcx(code, R12, R11);
	emit_bc(code, IF_UNEQUAL, again);
	emit_restore_cr0(code);
	emit_ld(code, R11, SP, F_R11);
	emit_pop_frame(code);
	emit_body(code, request, layout);

	emit_label(code, unready);
	emit_label(code, no_array);
	emit_restore_cr0(code);
	emit_enter(code, request, layout);
	emit_b(code, code->address + layout->body);
}

/*
 * A stub calls what CTR holds. The way back to a routine does not fit in one, so two neighbours share it, and LR says
 * which was returned to. The FDE in returns.S knows what these instructions do to LR and r1.
 */
void arch_write_stub(uint8_t stub[ARCH_STUB_SIZE], size_t offset)
{
	enum { FIRST_HALF = ARCH_STUB_RETURN, SECOND_HALF = ARCH_STUB_SIZE + ARCH_STUB_RETURN + 4 };
	struct code code = {
		.bytes = stub, .capacity = ARCH_STUB_SIZE, .address = offset / ARCH_STUB_SIZE % 2 * ARCH_STUB_SIZE};

	emit_bctrl(&code);
	if (!code.address) {
		emit_stdu(&code, SP, SP, F_STUB_CHAIN - F_TOP);
		emit_std(&code, R11, SP, F_R11 - F_STUB_CHAIN);
		emit_std(&code, R12, SP, F_R12 - F_STUB_CHAIN);
		emit_mfspr(&code, R11, SPR_LR);
		emit_mfspr(&code, R12, SPR_CTR);
		emit_std(&code, R12, SP, F_CTR - F_STUB_CHAIN);
		emit_b(&code, SECOND_HALF);
	} else {
		emit_b(&code, FIRST_HALF);
		emit_add(&code, R11, POOL_SIZE);
		emit_ld(&code, R12, R11, SLOT_SITE - ARCH_STUB_RETURN);
		emit_ld(&code, R12, R12, SITE_LEAVE);
		emit_mtspr(&code, SPR_CTR, R12);
		if (thread_is_near())
			emit_ld(&code, R12, R13, (int32_t)thread_offset);
		emit_branch_to(&code, SPR_CTR);
	}
}

void arch_encode_hop(uint8_t hop[ARCH_HOP_SIZE], uintptr_t address, uintptr_t detour)
{
	emit_b(&(struct code){.bytes = hop, .capacity = ARCH_HOP_SIZE, .address = address}, detour);
}
