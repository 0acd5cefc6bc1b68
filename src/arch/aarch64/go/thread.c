/* Where a Go thread keeps its `g`, and what a signal's context says of it. */
#include <ucontext.h>

#include "arch/go.h"
#include "decode.h"

uintptr_t go_load_g; /* for hit.S */

bool arch_go_start(uintptr_t finds_g)
{
	go_load_g = finds_g;
	return true;
}

/* The vDSO may use x28, so the runtime leaves a copy at the bottom of the signal stack. */
uintptr_t arch_go_interrupted_g(const void *context, bool is_in_vdso)
{
	const ucontext_t *interrupted = context;
	const uintptr_t *copy = is_in_vdso ? interrupted->uc_stack.ss_sp : NULL;

	return copy && *copy ? *copy : interrupted->uc_mcontext.regs[X28];
}

struct go_position arch_go_position(const void *context)
{
	const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;

	return (struct go_position){machine->pc, machine->sp, machine->regs[X30]};
}

void arch_go_set_position(void *context, struct go_position position)
{
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;

	machine->pc = position.pc;
	machine->sp = position.sp;
	machine->regs[X30] = position.link;
}

struct go_position arch_go_hit_position(const struct frame *frame)
{
	return (struct go_position){frame_go_site(frame)->address, frame_go_sp(frame), frame_go_caller(frame, 0)};
}

bool arch_go_can_take_back(const struct frame *frame)
{
	(void)frame;
	return true;
}

void arch_go_take_back(void *context, struct frame *frame)
{
	const uint64_t nzcv = UINT64_C(0xf) << 28;
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;

	for (unsigned n = 0; n < X30; n++)
		machine->regs[n] = n == X18 || n == X27 ? 0 : *frame_x(frame, n);
	machine->pstate = (machine->pstate & ~nzcv) | (frame->flags & nzcv);
	arch_go_set_position(context, arch_go_hit_position(frame));
}

void arch_go_undo_call(void *context, const uint8_t *return_address)
{
	struct code_view code = {return_address - INSN_SIZE, INSN_SIZE, (uintptr_t)return_address - INSN_SIZE};
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	struct insn insn;

	if (decode(code, 0, &insn) && insn.flow == FLOW_CALL && insn.target == machine->pc)
		machine->pc = code.address;
}
