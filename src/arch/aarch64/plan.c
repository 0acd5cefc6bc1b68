/* One `b` replaces one instruction, so a plan needs no hop and no neighbour's bytes. */
#include "arch/common/relocate.h"
#include "base/util.h"
#include "go/sequence.h"

enum plan_result arch_plan(struct plan_input *input, bool trap, struct plan *plan, const char **why)
{
	struct insn insn;

	if (input->address % INSN_SIZE ||
	    !decode((struct code_view){input->original, input->readable, input->address}, 0, &insn))
		*why = "no whole instruction starts there";
	else
		*why = relocate_refused(&insn);
	if (*why)
		return PLAN_REFUSED;
	/* An indirect branch may land on a breakpoint, even in a guarded page, but not on a `b`. */
	if (!trap && input->guarded && insn_is_bti(&insn)) {
		*why = "it is a landing pad, which a branch cannot replace";
		return PLAN_NO_BRANCH;
	}
	*plan = (struct plan){.branches = {{.span = INSN_SIZE}}, .length = INSN_SIZE, .depends = INSN_SIZE};
	if (input->is_go)
		plan->branches[0].span = plan->depends = go_sequence_size(
			(struct code_view){input->original, MIN(input->owned, input->stable), input->address});
	emit_word(&(struct code){.bytes = plan->bytes, .capacity = sizeof plan->bytes}, OUR_BREAKPOINT);
	return PLAN_DONE;
}

bool arch_is_breakpoint(const uint8_t *code)
{
	struct insn insn;

	return decode((struct code_view){code, INSN_SIZE, 0}, 0, &insn) && is_breakpoint(insn.word);
}
