/*
 * The detour of a Go site. It works in x18, which Go leaves to the platform, and in x27, which holds nothing from one
 * of the assembler's instructions to the next.
 */
#include <sys/auxv.h>

#include "arch/common/detour_parts.h"
#include "arch/go.h"

/* Leaves hot_thread in x18. */
static void emit_go_thread(struct code *code)
{
	intptr_t offset = (intptr_t)cpu.thread_offset + go_host.pointer_in_m;

	if (go_host.pointer_in_m)
		emit_load(code, X18, X28, GO_G_M);
	else
		emit_thread_pointer(code, X18);
	if (offset < 0)
		emit_subtract(code, X18, -offset);
	emit_load(code, X18, X18, offset < 0 ? 0 : offset);
}

static void emit_count(struct code *code, const struct detour_request *request, size_t failures[2])
{
	emit_go_thread(code);
	failures[0] = emit_cbz(code, X18);
	emit_load(code, X18, X18, THREAD_COUNTERS);
	emit_load(code, X18, X18, 8 * request->counter_set);
	failures[1] = emit_cbz(code, X18);
	emit_add(code, X18, 8 * request->counter);
	emit_constant(code, X27, 1);
	emit_stadd(code, X27, X18);
}

/* The routine could not take the spare stack's lock by itself: that needs both registers. */
static void emit_go_enter(struct code *code, const struct detour_request *request)
{
	size_t no_thread, no_stack, way_on, routine;
	uintptr_t has_stack;

	emit_go_thread(code);
	no_thread = emit_cbz(code, X18);
	emit_load(code, X18, X18, THREAD_GO_STACK);
	no_stack = emit_cbz(code, X18);
	has_stack = code_here(code);
	way_on = emit_adr(code, X27);
	emit_store_below(code, X27, X18, ARCH_GO_FRAME - F_NEXT);
	routine = emit_load_literal(code, X27);
	emit_br(code, X27);

	emit_label(code, no_thread);
	emit_label(code, no_stack);
	emit_address(code, X18, (uintptr_t)go_host.spare);
	emit_take_exclusive(code, X18, X27);
	emit_b(code, has_stack);

	emit_label(code, routine);
	emit_literal(code, (uintptr_t)go_host.enter);
	emit_literal(code, (uintptr_t)request->site);
	emit_label(code, way_on);
}

/* Without LSE, an addition that no signal can split needs a third register, and is left to the routine. */
void emit_go_detour(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	bool counts = request->counts && cpu.hwcap & HWCAP_ATOMICS;
	size_t failures[2] = {0};

	if (counts)
		emit_count(code, request, failures);
	else
		emit_go_enter(code, request);
	layout->resume = code->size;
	emit_body(code, request, layout);
	if (!counts)
		return;
	emit_label(code, failures[0]);
	emit_label(code, failures[1]);
	emit_go_enter(code, request);
	emit_b(code, code->address + layout->resume);
}
