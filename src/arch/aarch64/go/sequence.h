/*
 * Go's assembler makes several machine instructions of one of its own, and passes a value between them in x27. If the
 * runtime preempts a goroutine among them, it starts them again.
 */
#pragma once

#include "decode.h"

static inline bool go_continues_sequence(const struct insn *insn)
{
	return insn->flow == FLOW_NEXT && insn->writes & BIT_OF(X27);
}

/* How many bytes must move together, so that a new start is no new hit. */
static inline size_t go_sequence_size(struct code_view code)
{
	struct insn insn, next;
	size_t size = 0;

	while (decode(code, size, &insn) && go_continues_sequence(&insn) && decode(code, size + INSN_SIZE, &next) &&
	       next.flow == FLOW_NEXT)
		size += INSN_SIZE;
	return size + INSN_SIZE;
}
