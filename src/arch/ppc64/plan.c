/* One branch or trap takes the place of one word. Of a prefixed instruction that is the prefix. */
#include "arch/common/relocate.h"
#include "base/util.h"

#define WORD_DEBUGGER_TRAP 0x7d821008 /* twge r2,r2, which gdb uses */

enum plan_result arch_plan(struct plan_room *room, bool trap, struct plan *plan, const char **why)
{
	struct insn insn;

	*why = decode((struct code_view){room->original, room->readable, room->address}, 0, &insn)
		       ? relocate_refused(&insn)
		       : "the instruction cannot be decoded";
	if (!*why && room->owned < insn.length)
		*why = "another probe lies inside the instruction";
	if (*why)
		return PLAN_REFUSED;
	*plan = (struct plan){.branches = {{.span = insn.length}}, .length = sizeof insn.word, .depends = insn.length};
	if (trap)
		emit_trap(&(struct code){.bytes = plan->bytes, .capacity = sizeof insn.word});
	return PLAN_DONE;
}

bool arch_is_breakpoint(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof word);
	return word == WORD_TRAP || word == WORD_DEBUGGER_TRAP;
}
