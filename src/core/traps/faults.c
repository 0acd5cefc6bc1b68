#include "core/traps/faults.h"

#include "core/unwind/made_code.h"

/* Where the stack pointer is not the program's, it is the detour that ran out of stack. Its unwind table covers that.
 */
uintptr_t fault_show(siginfo_t *info, void *context)
{
	uintptr_t *pc = arch_context_pc(context), in_detour = *pc;
	const struct made_code *code =
		is_fault_signal(info->si_signo) && info->si_code > 0 ? made_code_find(*pc) : NULL;
	const struct detour_row *row = code ? made_code_row(code, *pc) : NULL;

	if (!row || row->depth)
		return 0;
	*pc = code->origin + row->pc;
	if ((uintptr_t)info->si_addr == in_detour)
		info->si_addr = (void *)*pc;
	return in_detour;
}

/* A handler may have mended the cause, or have moved the pc past the instruction. */
void fault_resume(void *context, uintptr_t in_detour)
{
	const struct made_code *code = in_detour ? made_code_find(in_detour) : NULL;
	uintptr_t *pc = arch_context_pc(context);

	if (!code)
		return;
	for (const struct detour_row *first = made_code_row(code, in_detour), *row = first;
	     row < code->rows + code->row_count; row++) {
		if (!row->depth && code->origin + row->pc == *pc && row->pc >= first->pc) {
			*pc = row == first ? in_detour : code->start + row->offset;
			return;
		}
	}
}
