/* Finds the places for a Go function's sites. */
#include "arch/go.h"
#include "sequence.h"

#define CHECK_INSTRUCTIONS_MAX 8

/* ldr x16,[x28,#16]. Code for the system stack has 24 for 16. */
static bool loads_guard(const struct insn *insn)
{
	return insn_is(insn, 0xfffffbff, 0xf9400b90);
}

static bool branches_if_lower_or_same(const struct insn *insn)
{
	return insn_is(insn, 0xff00001f, 0x54000009);
}

size_t arch_go_stack_check(struct code_view function)
{
	struct insn insn;

	if (!decode(function, 0, &insn) || !loads_guard(&insn))
		return 0;
	for (size_t count = 1; count < CHECK_INSTRUCTIONS_MAX && decode(function, count * INSN_SIZE, &insn); count++)
		if (branches_if_lower_or_same(&insn))
			return (count + 1) * INSN_SIZE;
	return 0;
}

size_t arch_go_roomier_before(struct code_view function, size_t offset)
{
	(void)function;
	(void)offset;
	return 0;
}

bool arch_go_splits_sequence(struct code_view function, size_t offset)
{
	struct insn before;

	return offset && decode(function, offset - INSN_SIZE, &before) && go_continues_sequence(&before);
}

/* The assembler's own use of x27 is a write, and a read by the next instruction. */
bool arch_go_holds_scratch(struct code_view function)
{
	bool is_written = false, is_kept = false, calls = false;
	struct insn insn;

	for (size_t at = 0; decode(function, at, &insn); at += INSN_SIZE) {
		bool reads = insn.reads & BIT_OF(X27);

		if ((insn.reads | insn.writes) & BIT_OF(X18) || (reads && !is_written))
			return true;
		is_kept |= reads && (!arch_go_splits_sequence(function, at) || arch_branches_to(function, at));
		is_written |= insn.writes & BIT_OF(X27);
		calls |= insn_calls(&insn) || insn_is_syscall(&insn);
	}
	return is_kept && calls;
}
