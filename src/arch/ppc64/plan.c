/* One branch or trap takes the place of one word. Of a prefixed instruction that is the prefix. */
#include "arch/common/relocate.h"
#include "base/util.h"

enum plan_result arch_plan(struct plan_input *input, bool trap, struct plan *plan, const char **why)
{
	struct insn insn;

	*why = decode((struct code_view){input->original, input->readable, input->address}, 0, &insn)
		       ? relocate_refused(&insn)
		       : "the instruction cannot be decoded";
	if (!*why && input->owned < insn.length)
		*why = "another probe lies inside the instruction";
	if (*why)
		return PLAN_REFUSED;
	*plan = (struct plan){.branches = {{.span = insn.length}}, .length = sizeof insn.word, .depends = insn.length};
	if (trap)
		emit_trap(&(struct code){.bytes = plan->bytes, .capacity = sizeof insn.word});
	return PLAN_DONE;
}
