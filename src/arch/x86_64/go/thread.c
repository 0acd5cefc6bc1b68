/* Where a Go thread keeps its `g`, and what a signal's context says of it. */
#include <ucontext.h>

#include "arch/go.h"
#include "opcodes.h"

#define SEARCHED_BYTES 32
#define CALL_SIZE 5
#define LAHF_FLAGS 0xd5
#define OVERFLOW_FLAG 0x800

ptrdiff_t go_g_offset;

/* The offset is in the store itself, or goes through a register: as a constant, or from the GOT. */
bool arch_go_start(uintptr_t finds_g)
{
	struct code_view code = {(const uint8_t *)finds_g, SEARCHED_BYTES, finds_g};
	struct memory_operand memory;
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn) && insn.flow == FLOW_NEXT; at += insn.length) {
		bool has_memory = insn_memory(&insn, &memory);

		if (has_memory && insn.bytes[0] == PREFIX_FS) {
			go_g_offset = memory.base == NO_REGISTER ? memory.displacement : go_g_offset;
			return go_g_offset < 0;
		}
		if (has_memory && memory.base == RIP)
			go_g_offset = *(const ptrdiff_t *)(insn_end(&insn) + memory.displacement);
		else if (insn_is(&insn, OP_MOV_RM_IMM))
			go_g_offset = insn_immediate(&insn);
	}
	return false;
}

/* The runtime has pointed fs there already. */
void arch_go_set_thread(uintptr_t pointer, uintptr_t g)
{
	(void)g;
	*(uintptr_t *)pointer = pointer;
}

uintptr_t arch_go_interrupted_g(const void *context, bool is_in_vdso)
{
	(void)context;
	(void)is_in_vdso;
	return arch_go_g();
}

struct go_position arch_go_position(const void *context)
{
	const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;

	return (struct go_position){registers[REG_RIP], registers[REG_RSP]};
}

void arch_go_set_position(void *context, struct go_position position)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	registers[REG_RIP] = (greg_t)position.pc;
	registers[REG_RSP] = (greg_t)position.sp;
}

struct go_position arch_go_hit_position(const struct frame *frame)
{
	return (struct go_position){frame_go_site(frame)->address, frame_go_sp(frame)};
}

bool arch_go_can_take_back(const struct frame *frame)
{
	return !frame_go_is_after(frame);
}

/* As the detour's emit_restore_scratch(). Its mm2 has what lahf gave in the second byte, and the overflow in the first.
 */
static void restore_scratch(mcontext_t *machine, const struct frame *frame)
{
	unsigned kept = machine->fpregs->_st[2].significand[0];

	machine->gregs[REG_R12] = (greg_t)frame->r12;
	machine->gregs[REG_R13] = (greg_t)frame->r13;
	machine->gregs[REG_EFL] &= ~(greg_t)(LAHF_FLAGS | OVERFLOW_FLAG);
	machine->gregs[REG_EFL] |= (kept >> 8 & LAHF_FLAGS) | (kept & 1 ? OVERFLOW_FLAG : 0);
	machine->fpregs->ftw = 0;
}

void arch_go_take_back(void *context, struct frame *frame)
{
	static const uint8_t places[][2] = {{REG_RAX, F_RAX}, {REG_RBX, F_RBX}, {REG_RCX, F_RCX}, {REG_RDX, F_RDX},
					    {REG_RSI, F_RSI}, {REG_RDI, F_RDI}, {REG_RBP, F_RBP}, {REG_R8, F_R8},
					    {REG_R9, F_R9},   {REG_R10, F_R10}, {REG_R11, F_R11}, {REG_R14, F_R14},
					    {REG_R15, F_R15}};
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	for (size_t i = 0; i < sizeof places / sizeof *places; i++)
		__builtin_memcpy(&registers[places[i][0]], (const char *)frame + places[i][1], sizeof *registers);
	registers[REG_R12] = registers[REG_R13] = 0;
	/* The routine's return address lies just below the frame. */
	if (((const uintptr_t *)frame)[-1] > (uintptr_t)go_enter_anywhere)
		restore_scratch(&((ucontext_t *)context)->uc_mcontext, frame);
	arch_go_set_position(context, arch_go_hit_position(frame));
}

void arch_go_undo_call(void *context, const uint8_t *return_address)
{
	struct code_view code = {return_address - CALL_SIZE, CALL_SIZE, (uintptr_t)return_address - CALL_SIZE};
	struct go_position position = arch_go_position(context);
	struct insn insn;

	if (decode(code, 0, &insn) && insn.flow == FLOW_CALL && insn_target(&insn) == position.pc)
		arch_go_set_position(context, (struct go_position){code.address, position.sp + ARCH_CALL_PUSHES});
}
